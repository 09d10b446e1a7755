"""The summary, over journals written through the real write path, on both databases."""

import itertools
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from stopline.relay.events import Remedy
from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Failure, Origin, Record, State, Surface
from stopline.verdict import Evidence
from stopline_gateway.config.file import Config
from stopline_gateway.journal.appending import append
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.database import backend_for, open_database
from stopline_gateway.journal.entries import Opening, relay_entry, run_entry
from stopline_gateway.relay.notes import RelayFailure, RelayRecovery
from stopline_gateway.summary.assembly import summarise
from stopline_gateway.summary.models import Window
from tests.support.postgres import Postgres

NOW = datetime(2027, 3, 10, 14, 30, 30, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400
CONFIG = Config.model_validate(
    {
        "agents": {"review": {"opencode": "http://127.0.0.1:1", "model": "mock/model"}},
        "upstreams": {"main": {"url": "http://127.0.0.1:1", "fallback": ["openai"]}},
    }
)
_ids = itertools.count()


def failure(label, stop=False, retry_after=None):
    return Failure(label, None, Evidence.STRUCTURED, stop, not stop, retry_after, f"why: {label}")


AUTH = failure("provider-auth", stop=True)
QUOTA = failure("provider-quota-exceeded", stop=True, retry_after=3 * HOUR)
WEEKLY_QUOTA = failure("provider-quota-exceeded", stop=True, retry_after=7 * DAY)
BUSY = failure("provider-unavailable")
CANCELLED = failure("cancelled")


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

    def summary_of(*entries, window=Window.DAY, troubles=None):
        with database.backend.engine.connect() as connection, connection.begin() as transaction:
            if entries:
                append(connection, 0, list(entries), Replica())
            summary = summarise(connection, CONFIG, troubles or {}, window, int(NOW.timestamp()))
            transaction.rollback()
        return summary

    return summary_of


def test_an_empty_journal_lists_what_is_configured_as_idle(summary_of):
    summary = summary_of()
    assert [(it.name, it.health) for it in summary.agents + summary.upstreams] == [
        ("review", "idle"),
        ("main", "idle"),
    ]
    assert (summary.alarms, summary.labels, len(summary.buckets)) == ([], [], 24)


@pytest.mark.parametrize("window", list(Window))
def test_every_sum_equals_a_count_of_the_runs_themselves(summary_of, window):
    chance = random.Random(window.value)
    entries = [
        run(chance.uniform(0, chance.choice([2 * HOUR, 2 * DAY, 40 * DAY])), why, agent, surface)
        for why in (None, None, AUTH, BUSY, CANCELLED)
        for agent, surface in [("review", Surface.GATEWAY), ("review", Surface.ACTION)] * 15
    ]
    summary = summary_of(*entries, window=window)
    inside = [entry.record for entry in entries if entry.record.ended_at >= summary.since]
    step = timedelta(seconds=summary.step)

    def cells(buckets):
        states = ("succeeded", "failed", "cancelled")
        return +Counter(
            {(at, state): getattr(it, state) for at, it in enumerate(buckets) for state in states}
        )

    def expected(records):
        return Counter(((it.ended_at - summary.since) // step, it.state) for it in records)

    assert summary.buckets[-1].start <= NOW < summary.buckets[-1].start + step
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
    latest = run(5 * MINUTE, QUOTA, advice="Add credit.", origin=Origin("acme/api"))
    (alarm,) = summary_of(run(HOUR, QUOTA), run(50 * MINUTE), run(28 * MINUTE, QUOTA), latest).alarms
    assert (alarm.subject, alarm.name, alarm.label) == ("agent", "review", "provider-quota-exceeded")
    assert (alarm.since, alarm.count) == (before(28 * MINUTE), 2)
    assert alarm.resets_at == before(5 * MINUTE - 3 * HOUR)
    assert (alarm.run, alarm.advice, alarm.repository) == (latest.record.id, "Add credit.", "acme/api")
    assert alarm.detail == QUOTA.detail


@pytest.mark.parametrize("succeeded", [100, 29 * MINUTE, 31 * MINUTE, 14.4 * HOUR, 15 * HOUR, 3 * DAY])
def test_a_spell_counts_each_failure_once_across_minutes_hours_and_days(summary_of, succeeded):
    ages = [1.3**power for power in range(51)]  # from a second to six days
    (alarm,) = summary_of(run(succeeded), *(run(age, AUTH) for age in ages)).alarms
    assert alarm.count == sum(before(age) >= alarm.since for age in ages)
    assert before(succeeded + MINUTE) < alarm.since <= before(max(age for age in ages if age < succeeded))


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


def test_upstreams_sum_their_storms_by_remedy_and_alarm_until_they_recover(summary_of):
    def history():
        return [
            relayed(300, QUOTA, Remedy.FALLBACK),
            relayed(200, QUOTA, Remedy.FALLBACK, count=11),
            relayed(100, BUSY, Remedy.RETRY, count=2, upstream="openai"),
            relayed(99, BUSY, Remedy.CUT, upstream="openai"),
            relayed(98, BUSY, Remedy.ERROR, upstream="openai"),
            relayed(97, upstream="openai"),
        ]

    summary = summary_of(*history())
    assert [(it.name, it.health, it.retries, it.fallbacks, it.errors) for it in summary.upstreams] == [
        ("main", "failing", 0, 12, 0),
        ("openai", "degraded", 2, 0, 2),
    ]
    (alarm,) = summary.alarms
    assert (alarm.subject, alarm.name, alarm.count, alarm.since) == ("upstream", "main", 12, before(300))
    assert summary_of(*history(), relayed(5)).alarms == []


def test_names_that_ci_jobs_choose_cannot_make_the_summary_grow_without_bound(summary_of):
    summary = summary_of(*(run(n, failure(f"label-{n}"), f"agent-{n}", Surface.ACTION) for n in range(120)))
    assert (len(summary.agents), len(summary.labels), summary.runs.failed) == (51, 50, 120)
