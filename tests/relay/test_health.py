"""The rules of health, with the time passed in."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.relay.health import (
    LONGEST_ANNOUNCED_SECONDS,
    MAX_STREAKS,
    Availability,
    Symptom,
    UpstreamHealth,
    Use,
    scope_of,
)
from stopline.rule.classifier import verdict_for
from stopline.verdict import Kind

USE = Use("KEY", 1, "chat", "m", "/v1/chat/completions")
OTHERS = {
    "model": USE._replace(model="other"),
    "key": USE._replace(key="OTHER", account=2),
    "headers": USE._replace(account=3),
    "path": USE._replace(path="/other/chat/completions"),
}
ME, YOU, A_THIRD = 1, 2, 3


def fail(health, now, kind=Kind.OVERLOADED, status=503, symptom=Symptom.ERROR, **more):
    verdict = replace(verdict_for(kind, "no"), retry_after=more.get("wait"))
    scope = scope_of(more.get("use", USE), verdict, status, symptom)
    return health.note_failure(
        scope,
        verdict,
        symptom,
        more.get("sender", ME),
        again=more.get("again", False),
        started=now - more.get("took", 0),
        now=now,
    )


def skipping(now=0):
    health = UpstreamHealth()
    for _ in range(3):
        fail(health, now)
    return health


def test_it_takes_three_requests_in_a_row_and_one_requests_retries_count_once():
    health = UpstreamHealth()
    for again in (False, True, True, False):
        fail(health, 0, again=again)
    assert not health.skips(USE, ME, 0)
    health.note_success(USE, started=0)
    for skipped in (False, False, True):
        fail(health, 1)
        assert bool(health.skips(USE, ME, 1)) is skipped


@pytest.mark.parametrize(
    ("kind", "status", "symptom", "also_skipped"),
    [
        (Kind.NETWORK, None, Symptom.UNREACHABLE, {"model", "key", "headers", "path"}),
        (Kind.OVERLOADED, 529, Symptom.ERROR, {"key", "headers", "path"}),
        (Kind.AUTH, 401, Symptom.ERROR, {"model", "path"}),
        (Kind.QUOTA, 429, Symptom.ERROR, {"path"}),
        (Kind.RATE_LIMIT, 429, Symptom.ERROR, {"path"}),
        (Kind.AUTH, 403, Symptom.ERROR, set()),
        (Kind.MODEL_NOT_FOUND, 404, Symptom.ERROR, set()),
    ],
)
def test_a_failure_speaks_only_for_what_it_is_sure_to_share(kind, status, symptom, also_skipped):
    health = UpstreamHealth()
    for _ in range(3):
        fail(health, 0, kind, status, symptom)
    assert health.skips(USE, YOU, 0)
    assert {name for name, use in OTHERS.items() if health.skips(use, YOU, 0)} == also_skipped


@pytest.mark.parametrize(
    ("kind", "symptom"), [(Kind.SERVER_ERROR, Symptom.ERROR), (Kind.NETWORK, Symptom.SILENT)]
)
def test_what_one_callers_requests_may_have_caused_binds_others_only_once_a_second_meets_it(kind, symptom):
    health = UpstreamHealth()
    for _ in range(50):
        fail(health, 0, kind, 500, symptom)
    assert (bool(health.skips(USE, ME, 0)), bool(health.skips(USE, YOU, 0))) == (True, False)
    fail(health, 0, kind, 500, symptom, sender=YOU)
    assert health.skips(USE, A_THIRD, 0)


@pytest.mark.parametrize(
    ("kind", "wait", "until"),
    [
        (Kind.QUOTA, None, 5),
        (Kind.RATE_LIMIT, 2, 2),
        (Kind.OVERLOADED, 90, 90),
        (Kind.QUOTA, 9e4, LONGEST_ANNOUNCED_SECONDS),
    ],
)
def test_a_firm_verdict_or_an_announced_wait_is_believed_at_once(kind, wait, until):
    health = UpstreamHealth()
    fail(health, 0, kind, 429, wait=wait)
    assert health.skips(USE, YOU, until - 0.1)
    assert not health.skips(USE, YOU, until)


@pytest.mark.parametrize(("took", "pauses"), [(0.1, (5, 10, 10)), (9, (5, 10, 20, 30, 30))])
def test_one_request_at_a_time_probes_and_each_failure_doubles_the_pause_up_to_a_limit(took, pauses):
    health, now = skipping(), 0
    for pause in pauses:
        assert health.start_probe(USE, ME, now + pause - 0.1) == []
        now += pause
        probed = health.start_probe(USE, ME, now)
        assert health.skips(USE, YOU, now + 3600).availability(now) is Availability.PROBING
        assert health.start_probe(USE, YOU, now) == []
        health.end_probe(probed)
        fail(health, now, took=took)
        fail(health, now + 1)  # a try that was already under way
    health.note_success(USE, started=now + 30)
    assert health.streaks == {}


def test_a_stream_from_before_the_outage_does_not_end_it():
    health = skipping(now=100)
    health.note_success(USE, started=99)
    assert health.skips(USE, ME, 101)


def test_what_nobody_asks_any_more_is_idle_and_then_forgotten():
    health = skipping()
    [streak] = health.streaks.values()
    assert [streak.availability(now) for now in (1, 100)] == [Availability.SKIPPED, Availability.IDLE]
    assert (health.start_probe(USE, ME, 1000), health.streaks) == ([], {})


def test_made_up_models_cannot_fill_the_memory():
    health = UpstreamHealth()
    for number in range(2 * MAX_STREAKS):
        fail(health, 0, Kind.MODEL_NOT_FOUND, 404, use=USE._replace(model=str(number)))
    assert len(health.streaks) == MAX_STREAKS


@given(
    st.lists(
        st.tuples(
            st.sampled_from(Kind), st.sampled_from(Symptom), st.none() | st.floats(0, 1e9), st.floats(0, 60)
        )
    )
)
def test_after_any_failures_a_probe_is_due_within_five_minutes_and_its_success_clears_all(failures):
    health, now = UpstreamHealth(), 0
    for kind, symptom, wait, pause in failures:
        now += pause
        fail(health, now, kind, 500, symptom, wait=wait)
    assert not health.skips(USE, ME, now + LONGEST_ANNOUNCED_SECONDS)
    health.note_success(USE, started=now)
    assert health.streaks == {}
