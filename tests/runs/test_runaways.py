"""Stalls, cut answers, loops, hung tools, agents that do not exit, budgets and failed checks."""

import asyncio

import pytest

from stopline.runs import observations as seen
from stopline.runs.plan import CheckFailed, Plan
from stopline.runs.record import ToolState, Usage
from stopline.runs.seam import Exit, Stop, Traits
from tests.runs.scripted import ANSWER, Scripted, answers, attempts, call, error, notice, supervise

FOR_EVER = 10**6
BLANKS = [step for _ in range(2000) for step in (seen.Progress(" \n"), 1)]


def calls(names, **fields):
    return [step for name in names for step in call(name, **fields)]


@pytest.mark.parametrize("silence", [[FOR_EVER], BLANKS], ids=["silent", "blank"])
def test_a_stall_is_resumed_and_a_second_in_a_row_is_timed_out(silence):
    assert supervise(Scripted(attempts([*call(), *silence], answers()))).reasons == ["stall"]
    ran = supervise(Scripted(attempts([*call(), *silence], silence)))
    assert (ran.label, round(ran.seconds / 60)) == ("timed-out", 30)


def test_stalls_with_a_response_between_are_not_in_a_row():
    ran = supervise(Scripted(attempts(*([*call(name), FOR_EVER] for name in "abc"), answers())), stall=5)
    assert (ran.label, ran.reasons) == (None, ["stall"] * 3)


def test_the_stall_clock_rests_for_tools_announced_waits_and_backoff():
    first = [*call(seconds=99), notice(429, 50), 52, error(429, wait=50)]
    assert supervise(Scripted(attempts(first, [3, *answers()])), stall=5).reasons == ["announced_wait"]


def test_a_given_inactivity_takes_the_place_of_the_stall():
    ran = supervise(Scripted(attempts([*call(), FOR_EVER], answers())), inactivity=2000)
    assert (ran.label, ran.reasons, round(ran.seconds)) == ("timed-out", [], 2000)


def test_a_subagent_that_retries_for_ever_is_a_stall_in_the_end():
    retries = [notice(500, 30)._replace(descendant="child"), 30] * 999
    assert supervise(Scripted(attempts([*call(), *retries], answers()))).reasons == ["stall"]


def cut(text):
    return [seen.Progress(text), seen.StepFinished(), seen.OutputLimitReached(text), Exit(code=1)]


@pytest.mark.parametrize(
    ("scripts", "answer"),
    [
        ([cut("a"), cut("b "), cut("c"), answers("d")], "ab cd"),
        ([cut("a"), cut("b"), cut("c"), cut("d"), answers("e")], None),
        ([cut("a"), [error(500)], answers("b")], "ab"),
        ([cut("a"), [seen.Progress("lost"), seen.StepCut()], answers("all")], "all"),
        ([*([*call(name), *cut(name)] for name in "abcde"), answers("f")], "ef"),
    ],
)
def test_an_answer_cut_at_the_output_limit_is_resumed_three_times_and_joined(scripts, answer):
    agent = Scripted(attempts(*scripts))
    ran = supervise(agent)
    assert (ran.record.answer, ran.label) == (answer, None if answer else "agent-failed")
    assert ("joined" in agent.turns[-1].prompt) == (answer != "all")


LOOPS = {
    "one call": (calls("a" * 10), True),
    "nine times": (calls("a" * 9), False),
    "a cycle of four": (calls("abcd" * 10), True),
    "a cycle of five": (calls("abcde" * 10), False),
    "a cycle with a repeat in it": (calls("aab" * 10), True),
    "a subagent's": (calls("a" * 10, descendant="child"), True),
    "results that differ": ([step for n in range(30) for step in call(result=n)], False),
    "a hidden input": (calls("a" * 30, input_hash=None), False),
    "one call in each of many turns": ([*call(), *answers()] * 30, False),
    "polling": ([*call("look"), *call("sleep", seconds=5)] * 30, False),
}


@pytest.mark.parametrize(("steps", "looped"), LOOPS.values(), ids=LOOPS)
def test_a_loop_is_resumed_with_a_note(steps, looped):
    agent = Scripted(attempts([*steps, 1, *answers()], answers()))
    ran = supervise(agent)
    assert (ran.label, ran.reasons) == (None, ["loop"] * looped)
    assert ("loop" in agent.turns[-1].prompt) == looped


@pytest.mark.parametrize("again", ["a", "z"])
@pytest.mark.parametrize(("between", "label"), [(0, "agent-looped"), (19, "agent-looped"), (20, None)])
def test_a_second_loop_ends_the_run_unless_twenty_other_calls_came_between(again, between, label):
    second = [*calls(map(str, range(between))), *calls(again * 99)]
    assert supervise(Scripted(attempts(calls("a" * 99), second, answers()))).label == label


@pytest.mark.parametrize(("loops", "label"), [(1, None), (2, "agent-looped")])
def test_a_loop_that_the_agent_finds_itself_is_treated_like_any_other(loops, label):
    looping = [*calls("aaaa"), seen.LoopReported("the same call five times")]
    agent = Scripted(attempts(*[looping] * loops, answers()))
    assert supervise(agent).label == label
    assert "the same call five times" in agent.turns[1].prompt


def test_a_note_is_said_again_until_a_response_shows_that_it_was_heard():
    agent = Scripted(attempts(calls("a" * 99), [error(500)], [*call("b"), error(500)], answers()))
    supervise(agent)
    assert ["loop" in turn.prompt for turn in agent.turns] == [False, True, True, False]


@pytest.mark.parametrize(
    ("fields", "limit", "stopped"),
    [({}, None, True), ({"may_run_long": True}, None, False), ({"may_run_long": True}, 60, True)],
)
def test_a_tool_that_outlasts_its_time_is_named_in_a_resume(fields, limit, stopped):
    agent = Scripted(attempts([*call("deploy", seconds=3 * 3600, **fields), *answers()], answers()))
    ran = supervise(agent, tool_timeout=limit)
    assert (ran.label, ran.record.tool_calls[0].state) == (None, "interrupted" if stopped else "succeeded")
    assert ("deploy" in agent.turns[-1].prompt) == stopped


def test_a_tool_timeout_names_each_call_of_a_batch_that_is_still_open():
    batch = [seen.SessionKnown("s"), seen.ToolStarted("1", name="build"), seen.ToolStarted("2", name="serve")]
    agent = Scripted(attempts([*batch, FOR_EVER], answers()))
    supervise(agent, tool_timeout=5)
    assert "build, or of serve" in agent.turns[-1].prompt


def test_a_second_tool_timeout_ends_the_run():
    ran = supervise(Scripted(attempts(call(seconds=FOR_EVER))), tool_timeout=5)
    assert (ran.label, ran.reasons) == ("timed-out", ["tool_timeout"])


@pytest.mark.parametrize(("limits", "seconds"), [({}, 10), ({"deadline": 3}, 3)])
def test_an_agent_that_has_answered_and_does_not_exit_succeeds(limits, seconds):
    agent = Scripted(attempts([*answers(), FOR_EVER]))
    ran = supervise(agent, **limits)
    assert (ran.label, ran.record.answer, round(ran.seconds)) == (None, ANSWER, seconds)
    assert agent.stops == [Stop(finished=True)]


def test_an_agent_with_work_pending_after_its_turn_is_waited_for():
    steps = [seen.WaitStarted("task"), *answers("One"), 99, seen.WaitEnded("task"), 99, *answers()]
    assert supervise(Scripted(attempts(steps))).record.answer == ANSWER


def test_behind_a_wrapper_the_exit_decides():
    script = attempts([*answers(), 7200, Exit(code=3)])
    assert supervise(Scripted(script, Traits(), session=None)).label == "agent-failed"
    late = supervise(Scripted(script, Traits(), session=None), deadline=60)
    assert (late.label, late.record.answer) == ("timed-out", ANSWER)


@pytest.mark.parametrize(
    ("refused", "allowed", "label"), [("abc", "", "permission-denied"), ("ab", "", None), ("abc", "d", None)]
)
def test_a_turn_whose_calls_were_all_refused_fails_and_keeps_its_answer(refused, allowed, label):
    steps = [*calls(refused, state=ToolState.REFUSED), *calls(allowed), *answers()]
    ran = supervise(Scripted(attempts(steps)))
    assert (ran.label, ran.record.answer, ran.record.tools_ran) == (label, ANSWER, bool(allowed))


def used(name):
    return seen.UsageReported(Usage(100, 10), name)


def test_a_budget_counts_all_attempts_and_each_response_once():
    first = [*call("a"), used("1"), used("1"), error(500)]
    second = [step for name in "bcdef" for step in (*call(name), used(name))]
    ran = supervise(Scripted(attempts(first, second)), max_tokens=300)
    assert (ran.label, ran.record.usage) == ("over-budget", Usage(300, 30))
    assert [attempt.usage.tokens for attempt in ran.record.attempts] == [110, 220]


def test_a_spent_budget_allows_no_further_attempt_but_loses_no_finished_answer():
    assert supervise(Scripted(attempts([used("1"), error(500)])), max_tokens=1).label == "over-budget"
    last = [*call(), seen.Progress(ANSWER), used("1"), *answers()]
    assert supervise(Scripted(attempts(last)), max_tokens=1).label is None


def check(*results):
    results = list(results)

    async def verify(run):
        await asyncio.sleep(20)
        return results.pop(0) if results else None

    return Plan(verify=verify)


FAILED = CheckFailed("`make` exited with code 2:", "a {test} failed, with hunter2-hunter2")


@pytest.mark.parametrize(("failures", "label"), [(0, None), (3, None), (4, "verify-failed")])
def test_a_failed_check_is_told_to_the_agent_three_times(failures, label):
    agent = Scripted(attempts(answers()))
    ran = supervise(agent, check(*[FAILED] * failures), stall=5, inactivity=10)
    assert (ran.label, ran.reasons, ran.record.answer) == (label, ["verify"] * min(failures, 3), ANSWER)
    assert all(turn.prompt.endswith("a {test} failed, with [redacted]") for turn in agent.turns[1:])


def test_a_check_that_cannot_run_is_not_the_agents_to_mend():
    ran = supervise(Scripted(attempts(answers())), check(CheckFailed("not found", "", ran=False)))
    assert (ran.label, ran.reasons) == ("verify-failed", [])


def test_a_check_obeys_the_deadline_and_a_cancel():
    assert supervise(Scripted(attempts(answers())), check(), deadline=5).label == "timed-out"
    ran = supervise(Scripted(attempts(answers())), check(), during=(5, lambda run: run.cancel("Enough.")))
    assert (ran.label, round(ran.seconds)) == ("cancelled", 5)
