"""Where two parts of the policy meet: no tool runs twice, every run ends, and no job is lost."""

from datetime import timedelta

import pytest

from stopline.runs import observations as seen
from stopline.runs.advice import headline
from stopline.runs.plan import Plan
from stopline.runs.record import Choice, ToolState, Usage
from stopline.runs.seam import Traits
from tests.runs.scripted import Scripted, answers, attempts, call, error, notice, supervise

HOUR, FOR_EVER = 3600, 10**6
SECOND_KEY = {"KEY=OTHER": {"KEY": "a-second-secret"}}
WRAPPER, WHOLE_MESSAGES = Traits(), Traits(inactivity=HOUR)


@pytest.mark.parametrize("keys", [{}, SECOND_KEY])
def test_the_run_never_returns_to_an_agent_that_would_repeat_its_tools(keys):
    def play(turn):
        return call("git push") * (not keys or bool(turn.environment)) + [error(500)]

    other = Scripted(attempts([error(402)]))
    ran = supervise(Scripted(play, WRAPPER, session=None), Plan(keys, fallback_agents={"other": other}))
    assert (ran.record.state, ran.record.tool_counts.total) == ("failed", 1)


@pytest.mark.parametrize(("status", "label"), [(500, "provider-unavailable"), (401, "provider-auth")])
def test_a_script_whose_second_agent_fails_is_not_repeated_for_ever(status, label):
    ran = supervise(Scripted(attempts([*answers(), error(status)]), WRAPPER, session=None))
    assert (ran.label, len(ran.record.attempts)) == (label, 3)


@pytest.mark.parametrize(
    "response",
    [[seen.Progress("I will."), seen.StepFinished()], [seen.ToolStarted("never ends")], answers()],
    ids=["text", "a call", "a turn"],
)
def test_responses_that_get_nothing_done_do_not_renew_the_patience_for_ever(response):
    def play(turn):
        return response * (turn.number % 2) + [error(500)]

    ran = supervise(Scripted(play))
    assert (ran.label, len(ran.record.attempts)) == ("provider-unavailable", 19)


def test_a_conversation_without_tools_survives_a_failure_in_every_turn():
    agent = Scripted(attempts(*[[*answers(), error(500)]] * 30, answers()), Traits())
    assert supervise(agent).label is None


@pytest.mark.parametrize("ending", [[], [seen.TurnFailed()]])
def test_a_script_that_hangs_after_a_refused_key_ends_with_the_doubt(ending):
    ran = supervise(Scripted(attempts([*call(), error(401), *ending, FOR_EVER]), WRAPPER, session=None))
    assert (ran.label, round(ran.seconds)) == ("provider-auth", 5)


def test_a_script_that_hangs_after_a_failed_turn_stalls():
    steps = [*call(), error(500), seen.TurnFailed(), FOR_EVER]
    ran = supervise(Scripted(attempts(steps), WRAPPER, session=None))
    assert (ran.label, round(ran.seconds / 60)) == ("provider-unavailable", 15)


def test_a_scripts_second_agent_can_stall_however_long_the_script_took_to_start_it():
    steps = [*call(), *answers(), HOUR, seen.TurnStarted(), FOR_EVER]
    ran = supervise(Scripted(attempts(steps), WRAPPER, session=None))
    assert (ran.label, round(ran.seconds / 60)) == ("timed-out", 75)


def test_a_finished_job_whose_script_stalls_is_not_given_to_a_fallback():
    own, other = (
        Scripted(attempts([*answers(), FOR_EVER]), WRAPPER, session=None),
        Scripted(attempts(answers())),
    )
    ran = supervise(own, Plan(fallback_agents={"other": other}), stall=5)
    assert (ran.label, other.turns, "resume" in ran.record.advice) == ("timed-out", [], False)


def test_the_advice_fits_the_way_in_which_the_run_ended():
    spent = supervise(Scripted(attempts([error(500)])), Plan(SECOND_KEY), patience=20).record.advice
    assert ("--patience" in spent, "15m" in spent) == (True, False)
    assert "not tried again" in supervise(Scripted(attempts([*call(), seen.TurnFailed()]))).record.advice


def test_a_short_announced_wait_does_not_start_the_agent_every_second():
    ran = supervise(Scripted(attempts([*call(), error(429, wait=1)], [error(429, wait=1)])))
    assert (ran.label, round(ran.seconds / 60)) == ("provider-rate-limited", 15)
    assert len(ran.record.attempts) < 100


BLIP = [notice(500, 1), 1]
AFTER_A_LONG_GAP = {
    "an announced wait": [[*call(), error(429, wait=40 * 60)], [*BLIP, *answers()]],
    "a slow response": [[*call(), *BLIP, 20 * 60, *BLIP, *answers()]],
    "a stall": [[*call(), *BLIP, FOR_EVER], [error(500)], answers()],
}


@pytest.mark.parametrize("scripts", AFTER_A_LONG_GAP.values(), ids=AFTER_A_LONG_GAP)
def test_the_patience_does_not_end_on_the_first_failure_after_a_long_gap(scripts):
    assert supervise(Scripted(attempts(*scripts), WHOLE_MESSAGES)).label is None


def test_failures_that_are_far_apart_still_use_up_the_patience():
    ran = supervise(Scripted(attempts([*call(), *[*BLIP, 20 * 60] * 999]), WHOLE_MESSAGES))
    assert (ran.label, round(ran.seconds / 60)) == ("provider-unavailable", 40)


@pytest.mark.parametrize("first", [[], call()], ids=["unproven", "proven"])
@pytest.mark.parametrize("blip", [[*BLIP, *answers()], [error(500)]], ids=["retries", "exits"])
def test_a_fallback_gets_over_a_blip_though_the_patience_is_spent(first, blip):
    scripts = [*first, *BLIP, FOR_EVER], [FOR_EVER], blip, answers()
    ran = supervise(Scripted(attempts(*scripts)), Plan(fallback_models=("big",)))
    assert (ran.label, ran.record.attempts[-1].changed) == (None, Choice(model="big"))


def test_a_second_key_is_tried_with_the_model_that_mended_an_overflow():
    def play(turn):
        if not turn.model:
            return [error(code="context_length_exceeded")]
        return answers() if turn.environment else [error(402)]

    ran = supervise(Scripted(play), Plan(SECOND_KEY, ("big",)))
    assert (ran.label, ran.record.attempts[-1].changed) == (None, Choice("KEY=OTHER", "big"))


def test_errors_that_look_final_at_both_ends_of_an_outage_are_each_doubted():
    scripts = [*call(), error(400)], *[[error(500)]] * 6, [error(400)], answers()
    assert supervise(Scripted(attempts(*scripts))).label is None
    in_turn = supervise(
        Scripted(lambda turn: call() * (turn.number == 1) + [error(400 + turn.number % 2 * 100)])
    )
    assert (in_turn.record.state, round(in_turn.seconds / 60)) == ("failed", 15)


def test_a_fresh_session_does_not_inherit_the_start_of_a_cut_answer():
    scripts = [seen.OutputLimitReached("The ans")], [error(code="context_length_exceeded")], answers("All.")
    assert supervise(Scripted(attempts(*scripts)), restart_on_overflow=True).record.answer == "All."


def test_a_tool_call_that_the_output_limit_cuts_each_time_ends_the_run():
    ran = supervise(Scripted(attempts([seen.ToolStarted("write"), seen.OutputLimitReached("")])))
    assert (ran.label, ran.record.attempt_count) == ("agent-failed", 4)


def test_retries_that_only_the_tap_sees_use_up_the_patience():
    limited = [seen.FailureReported("Slow down.", seen.Source.TAP, 429, {"retry-after": "50"}), 50] * 9999
    ran = supervise(Scripted(attempts([*call(), *limited], limited)))
    assert (ran.label, ran.seconds < HOUR) == ("provider-rate-limited", True)


@pytest.mark.parametrize(("waits", "works"), [(None, "child"), ("child", None)])
def test_one_sessions_work_does_not_turn_anothers_announced_wait_into_a_stall(waits, works):
    steps = [notice(429, 120)._replace(descendant=waits), 1, seen.StepFinished(works), 119, *answers()]
    assert supervise(Scripted(attempts([*call(), *steps])), stall=60).reasons == []


def test_a_reset_stays_in_the_record_when_the_fallback_fails_too():
    agent = Scripted(attempts([*call(), error(429, wait=5 * HOUR)], [error(401)]))
    record = supervise(agent, Plan(SECOND_KEY)).record
    assert abs(record.resets_at - record.ended_at - timedelta(hours=5)) < timedelta(seconds=1)


def test_a_budget_ends_responses_that_call_no_tool():
    def play(turn):
        for number in range(999):
            yield from (seen.Progress("More."), seen.UsageReported(Usage(100, 10), str(number)))

    ran = supervise(Scripted(play), max_tokens=300)
    assert (ran.label, ran.record.usage.tokens) == ("over-budget", 440)


def test_refusals_in_separate_turns_do_not_add_up():
    turns = [step for name in "abc" for step in (*call(name, state=ToolState.REFUSED), *answers())]
    assert supervise(Scripted(attempts(turns), Traits())).label is None


def test_the_note_on_a_hung_tool_is_short_and_holds_no_secret():
    text = f"deploy hunter2-hunter2 sk-ant-api03-{'aB3' * 30} \0" + "x " * 100_000
    agent = Scripted(attempts(call(input=text, seconds=FOR_EVER), answers()))
    supervise(agent, tool_timeout=5)
    note = agent.turns[1].prompt
    assert ("deploy" in note, len(note) < 3000) == (True, True)
    assert not any(part in note for part in ("hunter2", "aB3", "\0"))


def test_a_limit_that_falls_while_the_agent_starts_again_keeps_the_providers_label():
    agent = Scripted(attempts([*call(), error(500)], [8, error(500)]))
    assert supervise(agent, deadline=5).label == "provider-unavailable"
    assert supervise(Scripted(attempts([*call(), error(500)], [FOR_EVER])), deadline=99).label == "timed-out"


def test_a_long_outage_does_not_grow_the_record_without_end():
    def play(turn):
        return {1: [*call(), error(500)], 7: [*call("b"), error(500)], 400: answers()}.get(
            turn.number, [error(500)]
        )

    ran = supervise(Scripted(play), patience=6 * HOUR)
    assert [attempt.number for attempt in ran.record.attempts] == [1, 7, *range(380, 401)]
    assert (ran.events[-1].attempt, "400 attempts" in headline(ran.record)) == (400, True)
