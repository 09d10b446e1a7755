"""What becomes of a run whose provider fails, judged by what the run has seen."""

import time
from datetime import timedelta
from itertools import pairwise

import pytest

from stopline.runs import observations as seen
from stopline.runs.seam import Traits
from tests.runs.scripted import ANSWER, Scripted, answers, attempts, call, error, notice, supervise

HOUR = 3600
NO_CREDIT = error(402)
STOP_REASON = notice(action={"reason": "auth_unavailable"})


def outage(failure, seconds, *, after=1, proven=True):
    """An agent that exits on each failure, until `seconds` after the first."""

    def play(turn):
        if turn.number == 1 and proven:
            yield from call(seconds=after)
        yield from [failure] if time.monotonic() < after + seconds else answers()

    return Scripted(play)


def retrying(status, seconds, waits):
    """An agent that retries by itself, through an outage that starts after its first tool."""

    def play(turn):
        if turn.number == 1:
            yield from call()
        for wait in waits:
            if time.monotonic() < seconds:
                yield from (notice(status, wait), wait)
        yield from [error(status)] if time.monotonic() < seconds else answers()

    return Scripted(play)


@pytest.mark.parametrize("status", [429, 500, 529])
@pytest.mark.parametrize("seconds", [0.5, 40, 14 * 60])
def test_a_proven_run_outlasts_an_outage_and_is_back_within_twenty_seconds(status, seconds):
    agent = outage(error(status), seconds)
    ran = supervise(agent)
    assert (ran.label, ran.record.answer, ran.record.tool_counts.total) == (None, ANSWER, 1)
    assert ran.seconds < 1 + seconds + 20.1
    assert all(turn.resume == "s" for turn in agent.turns[1:])


def test_an_outage_past_the_patience_ends_with_the_providers_label_after_a_last_try():
    ran = supervise(outage(error(500), HOUR))
    assert (ran.label, ran.record.ended_by) == ("provider-unavailable", "limit")
    assert ran.seconds == pytest.approx(15 * 60 + 1, abs=1)
    assert "--patience" in ran.record.advice


def test_each_completed_response_renews_the_patience_and_the_backoff():
    agent = Scripted(attempts(*([*call(str(n)), 50, error(500)] for n in range(9)), answers()))
    ran = supervise(agent, patience=10)
    assert ran.label is None
    assert max(attempt.wait or 0 for attempt in ran.record.attempts) <= 1


@pytest.mark.parametrize(
    "steps", [[seen.Progress("Half"), seen.StepCut()], [seen.StepFinished(), seen.TurnFinished("")]]
)
def test_ten_cut_or_empty_attempts_in_a_row_end_a_proven_run(steps):
    ran = supervise(Scripted(attempts([*call(), seen.StepCut()], steps)))
    assert (ran.label, len(ran.record.attempts)) == ("provider-unavailable", 10)


def test_an_empty_response_after_a_tool_is_asked_about_where_it_can_be():
    script = attempts([*call(), seen.TurnFinished("Step 1.", ended_empty=True)], answers())
    assert supervise(Scripted(script)).record.answer == ANSWER
    assert supervise(Scripted(script, session=None)).record.answer == "Step 1."


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (401, 1), (400, 1), (402, 1)])
def test_a_first_request_that_fails_is_judged_by_the_rule_alone(status, tries):
    ran = supervise(outage(error(status), HOUR, proven=False))
    assert len(ran.record.attempts) == tries
    assert ran.seconds < 8
    assert "--" in ran.record.advice or status == 400


def test_a_given_patience_holds_from_the_first_request():
    assert supervise(outage(error(500), 100, proven=False), patience=200).label is None
    assert len(supervise(outage(error(401), 100, proven=False), patience=200).record.attempts) == 1


@pytest.mark.parametrize(
    "failure", [error(401), error(403), error(400), error(), error(code="model_not_found")]
)
def test_a_failure_that_looks_final_is_doubted_in_a_proven_run(failure):
    ran = supervise(outage(failure, 4))
    assert (ran.label, set(ran.reasons)) == (None, {"doubt"})


@pytest.mark.parametrize(("worked", "doubt"), [(1, 5), (40, 40), (HOUR, 120)])
def test_the_doubt_lasts_as_long_as_the_run_has_worked(worked, doubt):
    ran = supervise(outage(error(401), HOUR, after=worked))
    assert (ran.label, ran.record.attempts[-1].decision) == ("provider-auth", "stop")
    assert ran.seconds == pytest.approx(worked + doubt, abs=0.5)


def test_a_doubted_agent_is_left_to_its_own_retries():
    ran = supervise(retrying(401, 3, [0.5, 1, 2, 4]))
    assert (ran.label, ran.reasons) == (None, [])


def test_a_doubt_that_ends_without_a_resume_makes_one_in_which_the_verdict_is_believed():
    agent = retrying(401, HOUR, [0.5, 1, 2, 4, 8, 16])
    ran = supervise(agent)
    assert (ran.label, ran.reasons) == ("provider-auth", ["doubt"])
    assert agent.started_at[1] == pytest.approx(5, abs=0.1)
    assert ran.seconds < 6


def test_a_doubt_that_runs_out_while_the_agent_starts_gets_one_more_resume():
    first, slow = [*call(), error(401)], [6, error(401)]
    assert supervise(Scripted(attempts(first, slow, answers()))).label is None
    lasting = supervise(Scripted(attempts(first, slow)))
    assert (lasting.label, lasting.reasons) == ("provider-auth", ["doubt"] * 2)


def test_no_timer_ends_a_response_that_may_be_under_way_after_a_notice():
    steps = [*call(), notice(401, 0.2), notice(401, 0.4), 40 * 60, *answers()]
    ran = supervise(Scripted(attempts(steps), Traits(inactivity=HOUR)))
    assert (ran.label, ran.reasons) == (None, [])


@pytest.mark.parametrize(
    "failure",
    [
        NO_CREDIT,
        STOP_REASON,
        error(429, wait=5 * HOUR),
        error(429, wait=1200),
        error(code="content_filter"),
        error(code="context_length_exceeded"),
    ],
)
def test_some_failures_are_believed_at_once_even_in_a_proven_run(failure):
    ran = supervise(Scripted(attempts([*call(), failure], answers())))
    assert (ran.record.state, ran.reasons) == ("failed", [])


def test_a_spent_quota_that_the_agent_retries_at_once_is_believed_the_second_time():
    assert supervise(retrying(402, 0.1, [0.2] * 9)).label is None
    ran = supervise(retrying(402, HOUR, [0.2] * 9))
    assert (ran.label, ran.reasons, ran.seconds < 0.5) == ("provider-quota-exceeded", [], True)


def test_a_reset_within_the_patience_is_slept_through():
    agent = Scripted(attempts([*call(), notice(429, 5 * HOUR), 5 * HOUR], answers()))
    ran = supervise(agent, patience=6 * HOUR)
    assert (ran.label, ran.reasons, ran.record.resets_at) == (None, ["announced_wait"], None)
    assert (len(agent.stops), agent.started_at[1]) == (1, pytest.approx(5 * HOUR, abs=1))


@pytest.mark.parametrize("limits", [{}, {"patience": 6 * HOUR, "deadline": HOUR}])
def test_a_reset_that_is_not_waited_for_is_in_the_record(limits):
    ran = supervise(Scripted(attempts([*call(), error(429, wait=5 * HOUR)])), **limits)
    assert (ran.label, ran.seconds < 1) == ("provider-quota-exceeded", True)
    assert abs(ran.record.resets_at - ran.record.ended_at - timedelta(hours=5)) < timedelta(seconds=1)
    assert ("deadline" if limits else "--patience 6h") in ran.record.advice


def test_the_default_patience_keeps_a_wait_that_the_agents_silence_allows():
    agent = Scripted(attempts([*call(), error(429, wait=40 * 60)], answers()), Traits(inactivity=HOUR))
    assert supervise(agent).label is None


def test_with_a_patience_a_spent_quota_is_tried_every_five_minutes():
    agent = outage(NO_CREDIT, 1000)
    assert supervise(agent, patience=HOUR).label is None
    assert [round(b - a) for a, b in pairwise(agent.started_at[1:])] == [300] * 3


def test_an_agents_own_backoff_past_the_patience_gets_a_last_try_at_its_end():
    ran = supervise(retrying(500, 50, [1, 2, 4, 8, 16, 32, 32]), patience=55)
    assert (ran.label, round(ran.seconds)) == (None, 55)


def test_an_agent_that_retries_for_ever_is_given_up_on():
    ran = supervise(retrying(500, 24 * HOUR, [30] * 9999))
    assert (ran.label, round(ran.seconds / 60)) == ("provider-unavailable", 15)


def test_a_subagents_work_keeps_a_notice_of_unknown_origin_from_ending_the_run():
    work = [step for _ in range(30) for step in (60, seen.StepFinished("child"), notice(500, 1))]
    assert supervise(Scripted(attempts([*call(), *work, *answers()]))).reasons == []


@pytest.mark.parametrize(
    ("limits", "word"),
    [({"attempts": 2}, "--attempts 2"), ({"deadline": 9}, "deadline"), ({"inactivity": 9}, "inactivity")],
)
def test_a_given_limit_is_hard(limits, word):
    ran = supervise(outage(error(500), 100), **limits)
    assert (ran.label, ran.seconds < 10) == ("provider-unavailable", True)
    assert word in ran.record.advice


def test_nothing_starts_again_after_a_tool_without_a_session():
    ran = supervise(Scripted(attempts([*call(), error(500)], answers()), session=None))
    assert (ran.label, ran.reasons) == ("provider-unavailable", [])
    assert "cannot be resumed" in ran.record.advice


def test_a_session_that_every_resume_rejects_is_to_be_started_afresh():
    assert "afresh" in supervise(outage(error(400), HOUR)).record.advice
