"""The action and the gateway decide alike, over events and over polling."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.parity import harness
from tests.support import opencode_plays as plays
from tests.support.gateway import Gateway
from tests.support.opencode_standin import StandIn
from tests.support.payloads import FIXTURES
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

TRANSPORTS = ("events", "polling")
# Everything else must be the same. Each name is a test below.
INTENDED_DIFFERENCES = ("restart_on_overflow", "cancel_by_signal_or_by_request")

NO_CREDIT = {"name": "APIError", "data": {"statusCode": 402, "message": "No credit."}}
OVERLOADED = {"name": "APIError", "data": {"statusCode": 529, "message": "Overloaded"}}
DOOMED = {"type": "retry", "attempt": 1, "message": "No.", "action": {"reason": "auth_unavailable"}}


@pytest.fixture(scope="module")
def standins():
    with StandIn() as events, StandIn(events=False) as polling:
        yield {"events": events, "polling": polling}


@pytest.fixture(scope="module")
def gateway(standins, tmp_path_factory):
    config = "".join(harness.GATEWAY_CONFIG.format(name=name, url=s.url) for name, s in standins.items())
    with Gateway(tmp_path_factory.mktemp("gateway"), config=config) as gateway:
        yield gateway


@pytest.fixture
def every_way(standins, gateway):
    """Play a script all four ways at once, and give the records by (surface, transport)."""

    def play(steps, in_action, in_gateway):
        with ThreadPoolExecutor(4) as pool:
            running = {}
            for name, standin in standins.items():
                running["action", name] = pool.submit(in_action, standin, standin.script(*steps))
                running["gateway", name] = pool.submit(in_gateway, gateway, name, standin.script(*steps))
        return {way: future.result() for way, future in running.items()}

    return play


def whole_run_in_action(standin, script, *flags):
    return harness.action(standin, script, *flags).finish().record


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)
def test_a_payload_gets_the_fixtures_verdict_and_decision_every_way(every_way, fixture):
    steps = [harness.play_of(fixture), plays.stalls()]
    records = every_way(steps, harness.first_attempt_in_action, harness.first_attempt_in_gateway)
    harness.assert_alike(fixture, records)


def test_the_suite_fails_when_one_surface_has_a_rule_of_its_own(every_way, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import dataclasses, stopline.runs.policy.observing as state\n"
        "shared = state.classify_provider_failure\n"
        "state.classify_provider_failure = lambda s: dataclasses.replace(shared(s), stop=True)\n"
    )
    fixture = next(f for f in FIXTURES if f.verdict["evidence"] == "hint")
    records = every_way(
        [harness.play_of(fixture), plays.stalls()],
        lambda standin, script: harness.first_attempt_in_action(
            standin, script, {"PYTHONPATH": str(tmp_path)}
        ),
        harness.first_attempt_in_gateway,
    )
    harness.assert_alike(fixture, {way: record for way, record in records.items() if way[0] == "gateway"})
    with pytest.raises(AssertionError):
        harness.assert_alike(fixture, records)


def delegating(child):
    return plays.in_turn(plays.delegates(child), plays.answers())


# name: (plays, label, the attempts' decisions, the descendants' states)
RUNS = {
    "a descendant that answers": ([delegating(plays.answers())], None, ["done"], ["succeeded"]),
    "a descendant that fails": ([delegating(plays.fails(NO_CREDIT))], None, ["done"], ["unknown"]),
    "a doomed descendant": ([delegating(plays.retries(DOOMED))], None, ["done"], ["unknown"]),
    "a descendant cut for ever": ([delegating(plays.cuts_for_ever())], None, ["done"], ["unknown"]),
    "a root that fails after its descendant answered": (
        [plays.in_turn(plays.delegates(plays.answers()), plays.fails(NO_CREDIT))],
        "provider-quota-exceeded",
        ["stop"],
        ["succeeded"],
    ),
    "an answer that quotes an error": ([plays.answers("Usage limit reached.")], None, ["done"], []),
    "a failure after a tool": (
        [plays.in_turn(plays.uses_tool(), plays.fails(OVERLOADED)), plays.answers()],
        None,
        ["resume", "done"],
        [],
    ),
    "an overflow that compaction mends": ([plays.overflows(True)], None, ["done"], []),
    "an overflow that it does not": ([plays.overflows(False)], "context-overflow", ["give_up"], []),
    "a refused permission": ([plays.asks_permission()], "permission-denied", ["give_up"], []),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_whole_run_ends_alike_every_way(every_way, name):
    steps, *expected = RUNS[name]
    for way, record in every_way(steps, whole_run_in_action, Gateway.run).items():
        assert [
            record["failure"] and record["failure"]["label"],
            [attempt["decision"] for attempt in record["attempts"]],
            [descendant["state"] for descendant in record["descendants"]],
        ] == expected, way


def test_the_intended_differences_are_those_that_are_tested():
    prefix = "test_they_differ_in_"
    assert {name.removeprefix(prefix) for name in globals() if name.startswith(prefix)} == {
        *INTENDED_DIFFERENCES
    }


def test_they_differ_in_restart_on_overflow(every_way, standins):
    records = every_way(
        [plays.overflows(False), plays.answers()],
        lambda standin, script: whole_run_in_action(standin, script, "--restart-on-overflow"),
        Gateway.run,
    )
    for transport in TRANSPORTS:
        first, second = records["action", transport]["attempts"]
        assert (first["decision"], second["decision"]) == ("restart", "done")
        assert "may already be in place" in dict(standins[transport].prompts)[second["session"]]
        assert records["gateway", transport]["failure"]["label"] == "context-overflow"


def test_they_differ_in_cancel_by_signal_or_by_request(every_way, standins):
    def by_signal(standin, script):
        running = harness.action(standin, script)
        eventually(lambda: standin.sessions_of(script))
        running.process.send_signal(signal.SIGTERM)
        return running.finish().record

    def by_request(gateway, agent, script):
        run = gateway.submit(agent, script)["id"]
        eventually(lambda: standins[agent].sessions_of(script))
        return gateway.client.post(f"/v1/runs/{run}/cancel").json()

    for (_, transport), record in every_way([plays.stalls()], by_signal, by_request).items():
        assert (record["state"], record["ended_by"]) == ("cancelled", "cancel")
        assert standins[transport].sessions[record["attempts"][0]["session"]].aborted
