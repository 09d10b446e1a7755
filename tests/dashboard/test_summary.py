"""The summary, over journals written through the real write path, on both databases."""

import bisect
import itertools
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from stopline.relay.events import Remedy
from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Attempt, Failure, Record, State, Surface, Usage
from stopline.verdict import Evidence
from stopline_gateway.access.tokens import Identity, Role
from stopline_gateway.config.file import Config
from stopline_gateway.journal.appending import append
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.database import backend_for, open_database
from stopline_gateway.journal.entries import Opening, relay_entry, run_entry
from stopline_gateway.journal.windows import Window
from stopline_gateway.relay.notes import RelayFailure, RelayRecovery
from stopline_gateway.summary.assembly import Present, summarise
from tests.support.postgres import Postgres

NOW = datetime(2027, 3, 10, 14, 30, 30, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400
CONFIG = Config.model_validate(
    {
        "agents": {"review": {"opencode": "http://127.0.0.1:1", "model": "mock/model"}},
        "upstreams": {"main": {"url": "http://127.0.0.1:1", "fallback": ["openai"]}},
    }
)
ADMIN = Identity(Role.ADMIN)
_ids = itertools.count()


def failure(label, stop=False, retry_after=None):
    return Failure(label, None, Evidence.STRUCTURED, stop, not stop, retry_after, f"why: {label}")


AUTH = failure("provider-auth", stop=True)
QUOTA = failure("provider-quota-exceeded", stop=True, retry_after=3 * HOUR)
WEEKLY_QUOTA = failure("provider-quota-exceeded", stop=True, retry_after=7 * DAY)
BUSY = failure("provider-unavailable")
CANCELLED = failure("cancelled")
INTERRUPTED = failure("interrupted")


def before(seconds):
    return NOW - timedelta(seconds=seconds)


def run(ago, why=None, agent="review", surface=Surface.GATEWAY, **fields):
    state = State.CANCELLED if why is CANCELLED else State.FAILED if why else State.SUCCEEDED
    at = before(ago)
    ending = {"state": state, "ended_at": at, "failure": why}
    record = Record(id=f"run_{next(_ids)}", surface=surface, agent=agent, created_at=at, **ending, **fields)
    return run_entry(RunEvent(type=EventType.RUN_ENDED, run=record.id, at=at, record=record), Opening())


def relayed(ago, why=None, remedy=Remedy.ERROR, count=1, upstream="main"):
    common = {"at": before(ago), "upstream": upstream}
    event = RelayRecovery(**common)
    if why:
        event = RelayFailure(**common, failure=why, remedy=remedy, status=429, fallback=None, count=count)
    return relay_entry(event.type, upstream, event.at, event)


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('summary')}/journal.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    with open_database(backend_for(url)) as opened:
        yield opened


@pytest.fixture
def summary_of(database):
    """Each call starts from an empty journal, because nothing is committed."""

    def summary_of(*entries, window=Window.DAY, troubles=None, viewer=ADMIN, config=CONFIG):
        with database.backend.engine.connect() as connection, connection.begin() as transaction:
            if entries:
                append(connection, 0, list(entries), Replica())
            present = Present(int(NOW.timestamp()), config, troubles or {}, {}, {})
            summary = summarise(connection, present, viewer, window)
            transaction.rollback()
        return summary

    return summary_of


def test_an_empty_journal_lists_what_is_configured_as_idle(summary_of):
    summary = summary_of()
    assert [(it.name, it.health) for it in summary.agents + summary.upstreams] == [
        ("review", "idle"),
        ("main", "idle"),
    ]
    assert (summary.alarms, summary.labels, len(summary.buckets)) == ([], [], 25)


@pytest.mark.parametrize("window", list(Window))
def test_every_sum_equals_a_count_of_the_runs_themselves(summary_of, window):
    chance = random.Random(window.value)
    entries = [
        run(chance.uniform(-HOUR, chance.choice([2 * HOUR, 2 * DAY, 40 * DAY])), why, agent, surface)
        for why in (None, None, AUTH, BUSY, CANCELLED)
        for agent, surface in [("review", Surface.GATEWAY), ("review", Surface.ACTION)] * 15
    ]
    summary = summary_of(*entries, window=window)
    inside = [entry.record for entry in entries if entry.record.ended_at >= summary.since]
    starts = [bucket.start for bucket in summary.buckets]

    def cells(buckets):
        states = ("succeeded", "failed", "cancelled")
        return +Counter(
            {(at, state): getattr(it, state) for at, it in enumerate(buckets) for state in states}
        )

    def expected(records):
        return Counter((bisect.bisect(starts, it.ended_at) - 1, it.state) for it in records)

    length = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY}[window]
    assert before(length + MINUTE) < summary.since == starts[0] <= before(length)
    assert cells(summary.buckets) == expected(inside)
    assert len(summary.agents) == 2
    for agent in summary.agents:
        assert cells(agent.buckets) == expected(it for it in inside if it.surface == agent.surface)
    labels = Counter(it.failure.label for it in inside if it.state is State.FAILED)
    assert {it.label: it.count for it in summary.labels} == labels
    assert summary.runs.failed == labels.total()


def test_the_default_window_is_an_hour_until_something_is_older(summary_of):
    assert summary_of(run(10 * MINUTE), window=None).window == "1h"
    assert summary_of(run(10 * MINUTE), relayed(2 * HOUR), window=None).window == "24h"


def test_an_alarm_says_since_when_how_many_and_when_it_resets(summary_of):
    latest = run(5 * MINUTE, QUOTA, advice="Add credit.")
    (alarm,) = summary_of(run(HOUR, QUOTA), run(50 * MINUTE), run(28 * MINUTE, QUOTA), latest).alarms
    assert (alarm.subject, alarm.name, alarm.label) == ("agent", "review", "provider-quota-exceeded")
    assert (alarm.since, alarm.count) == (before(28 * MINUTE), 2)
    assert alarm.resets_at == before(5 * MINUTE - 3 * HOUR)
    assert (alarm.run, alarm.advice) == (latest.record.id, "Add credit.")
    assert alarm.detail == QUOTA.detail


@pytest.mark.parametrize("succeeded", [100, 29 * MINUTE, 31 * MINUTE, 14.4 * HOUR, 15 * HOUR, 3 * DAY])
def test_an_alarm_counts_each_failure_since_the_success_once_across_minutes_hours_and_days(
    summary_of, succeeded
):
    ages = [1.3**power for power in range(51)]  # from a second to six days
    (alarm,) = summary_of(run(succeeded), *(run(age, AUTH) for age in ages)).alarms
    since_then = [age for age in ages if age < succeeded]
    assert (alarm.count, alarm.since) == (len(since_then), before(max(since_then)))


@pytest.mark.parametrize(
    ("history", "health", "label"),
    [
        ([(60, AUTH)], "failing", "provider-auth"),
        ([(60, AUTH), (50, BUSY), (40, CANCELLED)], "failing", "provider-auth"),
        ([(2 * HOUR, AUTH), (HOUR, None)], "healthy", None),
        ([(20, AUTH), (19, None)], "degraded", None),
        ([(60, BUSY), (50, BUSY)], "degraded", None),
        ([(70, BUSY), (60, BUSY), (50, BUSY)], "failing", "provider-unavailable"),
        ([(25, BUSY), (24, BUSY), (23, None), (22, BUSY)], "degraded", None),
        ([(25, BUSY), (24, None), (23, BUSY), (22, BUSY), (21, BUSY)], "failing", "provider-unavailable"),
        ([(80, None), (70, INTERRUPTED), (60, INTERRUPTED), (50, INTERRUPTED)], "healthy", None),
        ([(70, CANCELLED), (60, CANCELLED), (50, CANCELLED)], "idle", None),
        ([(4 * HOUR, QUOTA)], "degraded", None),
        ([(2 * DAY, AUTH)], "degraded", None),
        ([(2 * DAY, WEEKLY_QUOTA)], "failing", "provider-quota-exceeded"),
        ([(60, failure("a-new-label", stop=True, retry_after=1e300))], "failing", "a-new-label"),
        ([(99, BUSY), *((age, None) for age in range(20))], "healthy", None),
    ],
)
def test_health_and_alarms_follow_what_came_after_the_last_success(summary_of, history, health, label):
    summary = summary_of(*(run(*ending) for ending in history))
    assert summary.agents[0].health == health
    assert [alarm.label for alarm in summary.alarms] == ([label] if label else [])


def test_a_success_in_ci_does_not_clear_the_alarm_of_a_gateway_agent_with_its_name(summary_of):
    summary = summary_of(run(60, AUTH), run(10, surface=Surface.ACTION))
    assert [(alarm.name, alarm.surface) for alarm in summary.alarms] == [("review", "gateway")]


def test_an_agent_that_cannot_take_runs_is_an_alarm(summary_of):
    summary = summary_of(run(60), troubles={"review": "its server is down"})
    assert [(alarm.label, alarm.detail) for alarm in summary.alarms] == [(None, "its server is down")]
    assert summary.agents[0].health == "failing"


def test_an_upstream_sums_its_failed_tries_and_old_ones_raise_no_alarm(summary_of):
    summary = summary_of(
        relayed(300, QUOTA, Remedy.FALLBACK, count=11),
        relayed(100, BUSY, Remedy.RETRY, count=2),
        relayed(99, BUSY, Remedy.CUT),
        relayed(98, AUTH, Remedy.ERROR),
    )
    (main,) = summary.upstreams
    assert (main.retries, main.fallbacks, main.errors, main.last_label) == (2, 11, 2, "provider-auth")
    assert (main.health, summary.alarms) == ("idle", [])


def test_rescues_and_tokens_are_summed_for_all_for_each_agent_and_for_each_caller(summary_of):
    twice = {"attempts": (Attempt(1, NOW), Attempt(2, NOW))}
    summary = summary_of(
        run(60, usage=Usage(100, 10), caller="bot", **twice),
        run(50, BUSY, usage=Usage(200, 20), **twice),
        run(40),
    )
    totals = [
        (it.rescued, it.input_tokens, it.output_tokens)
        for it in (summary.runs, *summary.agents, *summary.callers)
    ]
    assert totals == [(1, 300, 30), (1, 300, 30), (1, 100, 10)]


def test_a_caller_learns_nothing_of_the_runs_of_others(summary_of):
    def others():
        return [
            run(age, AUTH, agent, caller=caller)
            for age in (19, 100)
            for agent in ("review", "x")
            for caller in (None, "two")
        ]

    def own():
        return [run(20, caller="one"), run(18, BUSY, caller="one")]

    viewer = Identity(Role.CALLER, "one", frozenset(["review"]))
    summary = summary_of(*own(), *others(), relayed(5, AUTH), viewer=viewer)
    assert summary == summary_of(*own(), viewer=viewer)
    assert (summary.runs.succeeded, summary.runs.failed, summary.upstreams) == (1, 1, [])


def test_no_run_is_counted_that_retention_may_have_pruned(summary_of):
    config = CONFIG.model_copy(update={"retention": 2 * HOUR})
    summary = summary_of(run(2 * HOUR + 1, AUTH), run(2 * HOUR - MINUTE, AUTH), config=config)
    assert (summary.runs.failed, summary.alarms[0].count) == (1, 1)


def test_names_that_ci_jobs_choose_cannot_make_the_summary_grow_without_bound(summary_of):
    summary = summary_of(*(run(n, failure(f"label-{n}"), f"agent-{n}", Surface.ACTION) for n in range(120)))
    assert (len(summary.agents), len(summary.labels), summary.runs.failed) == (51, 50, 120)
