from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily

from stopline import classify_provider_failure, terminal_signal_from_payload
from stopline.runs.events import EventType, RunEvent
from stopline.runs.failures import own_failure, provider_failure
from stopline.runs.observations import Source
from stopline.runs.record import Attempt, Decision, Record, State, Surface
from stopline.verdict import Label
from stopline_gateway.api.metrics import _Scrape
from stopline_gateway.metrics import Verdicts
from stopline_gateway.runs.metrics import RunMetrics

NOW = datetime(2027, 1, 1, tzinfo=UTC)
OVERLOADED = classify_provider_failure(terminal_signal_from_payload({}, status=529))
QUOTA = classify_provider_failure(terminal_signal_from_payload({}, status=402))
FAILED = Record(
    id="run_1",
    surface=Surface.GATEWAY,
    agent="fix",
    state=State.FAILED,
    created_at=NOW,
    started_at=NOW,
    ended_at=NOW + timedelta(seconds=9),
    failure=provider_failure(QUOTA),
    attempts=(
        Attempt(1, NOW, NOW, failure=provider_failure(OVERLOADED), decision=Decision.RETRY),
        Attempt(2, NOW, NOW, failure=provider_failure(QUOTA), decision=Decision.STOP),
    ),
)


class Metrics:
    def __init__(self):
        self.registry = CollectorRegistry()
        verdicts = Verdicts(self.registry)
        self.runs = RunMetrics(self.registry, verdicts, ["fix"])

    def event(self, kind, **fields):
        self.runs.count(RunEvent(type=kind, run="run_1", at=NOW, **fields))

    def samples(self):
        return [sample for family in self.registry.collect() for sample in family.samples]

    def counted(self, name):
        """Each series that is not zero, by its labels' values."""
        found = (sample for sample in self.samples() if sample.name == f"stopline_{name}" and sample.value)
        return {" ".join(sample.labels.values()).strip(): sample.value for sample in found}


@pytest.fixture
def metrics():
    return Metrics()


def test_a_run_counts_each_attempt_verdict_and_decision_once(metrics):
    first, second = FAILED.attempts
    metrics.event(
        EventType.VERDICT, failure=first.failure, source=Source.RETRY_NOTICE, decision=Decision.WAIT
    )
    metrics.event(EventType.ATTEMPT_ENDED, record=replace(FAILED, attempts=(first,)))
    metrics.event(EventType.VERDICT, failure=second.failure, source=Source.ERROR, decision=Decision.STOP)
    metrics.event(EventType.ATTEMPT_ENDED, record=FAILED, stop_seconds=0.25)
    metrics.event(EventType.RUN_UPDATED, record=FAILED)
    metrics.event(EventType.RUN_ENDED, record=FAILED)
    metrics.runs.count({"type": "relay.failure"})

    assert metrics.counted("runs_total") == {"gateway fix failed provider-quota-exceeded": 1}
    assert metrics.counted("attempts_total") == {
        "gateway fix failed provider-unavailable": 1,
        "gateway fix failed provider-quota-exceeded": 1,
    }
    assert metrics.counted("verdicts_total") == {
        "retry_notice overloaded structured": 1,
        "error quota structured": 1,
    }
    assert metrics.counted("decisions_total") == {"gateway wait": 1, "gateway retry": 1, "gateway stop": 1}
    assert metrics.counted("evidence_to_stop_seconds_sum") == {"": 0.25}
    assert metrics.counted("run_duration_seconds_sum") == {"gateway": 9}


def test_a_reported_run_is_counted_from_its_record(metrics):
    metrics.event(EventType.RUN_ENDED, record=replace(FAILED, surface=Surface.ACTION, agent="claude"))
    assert metrics.counted("runs_total") == {"action claude failed provider-quota-exceeded": 1}
    assert sum(metrics.counted("attempts_total").values()) == 2
    assert metrics.counted("decisions_total") == {"action retry": 1, "action stop": 1}
    assert metrics.counted("verdicts_total") == {
        "action overloaded structured": 1,
        "action quota structured": 1,
    }


def test_names_that_callers_make_up_add_no_series(metrics):
    def send(name):
        failure = replace(FAILED.failure, label=name, kind=name)
        attempts = (Attempt(1, NOW, NOW, failure=failure),)
        record = replace(FAILED, surface=Surface.ACTION, agent=name, failure=failure, attempts=attempts)
        metrics.event(EventType.RUN_ENDED, record=record)

    send("first")
    series = len(metrics.samples())
    for number in range(50):
        send(f"made-up-{number}")
    assert len(metrics.samples()) == series
    assert metrics.counted("runs_total") == {"action other failed other": 51}


@pytest.mark.parametrize(("surface", "agent"), [(Surface.GATEWAY, "fix"), (Surface.ACTION, "anything")])
@pytest.mark.parametrize(
    ("state", "label"),
    [(State.SUCCEEDED, None), (State.CANCELLED, Label.CANCELLED), (State.FAILED, Label.PROVIDER_AUTH)],
)
def test_the_first_run_of_its_kind_finds_its_series_at_zero(metrics, surface, agent, state, label):
    def series():
        return [(each.name, each.labels) for each in metrics.samples() if not each.name.endswith("_created")]

    before = series()
    failure = label and own_failure(label, "why")
    record = replace(FAILED, surface=surface, agent=agent, state=state, failure=failure)
    metrics.event(EventType.ATTEMPT_ENDED, record=record)
    metrics.event(EventType.RUN_ENDED, record=record)
    assert series() == before
    assert list(metrics.counted("runs_total").values()) == [1]


def test_without_callers_names_the_relays_tokens_are_summed():
    tokens = CounterMetricFamily("stopline_relay_tokens", "", labels=["upstream", "caller"])
    for upstream, caller, number in (("a", "ann", 1), ("a", "", 2), ("b", "bob", 4)):
        tokens.add_metric([upstream, caller], number)
    lines = generate_latest(_Scrape([tokens], names_callers=False)).decode().splitlines()
    assert lines[2:] == [
        'stopline_relay_tokens_total{upstream="a"} 3.0',
        'stopline_relay_tokens_total{upstream="b"} 4.0',
    ]
