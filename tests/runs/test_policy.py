"""The policy, through the run state: observations and times in, decisions out."""

import math

import pytest

from stopline.runs import observations as seen
from stopline.runs.limits import Limits
from stopline.runs.observations import Source
from stopline.runs.seam import Exit, Outcome, Traits
from stopline.runs.state import RunState
from stopline.verdict import Label

TEXT_COMMAND = Traits(inactivity=None, shows_tools=False)
ANSWERED = seen.TurnFinished("Done.")
NO_QUOTA = {"error": {"code": "insufficient_quota", "message": "Out of quota."}}


def error(status, **more):
    return seen.FailureReported({"message": "It failed."}, status=status, **more)


def notice(status=None, wait=None, message="It failed.", **more):
    payload = {"type": "retry", "message": message, "retry_after": wait}
    return seen.FailureReported(payload, Source.RETRY_NOTICE, status, **more)


def tapped(status, payload="It failed.", **more):
    return seen.FailureReported(payload, Source.TAP, status, **more)


def started(traits=None, **limits):
    state = RunState(Limits(**limits), traits or Traits(stoppable_descendants=True), now=0)
    state.begin_attempt(0)
    return state


def decisions(state, *observations, now=0):
    return [ruling.decision for o in observations if (ruling := state.observe(o, now))]


def ending(*observations, exited=None, traits=None, **limits):
    state = started(traits, **limits)
    decisions(state, *observations)
    return state.end_attempt(exited or Exit(), 0)


CUT = seen.StepCut()
IN_MID_ATTEMPT = {
    "a final 401": ([error(401)], ["stop"]),
    "a 402 that the agent retries": ([notice(402)], ["stop"]),
    "a 401 that the agent retries": ([notice(401), notice(401)], ["wait", "stop"]),
    "a 403 that the agent retries": ([notice(403), notice(403)], ["wait", "stop"]),
    "401s with an answer between": ([notice(401), seen.Progress(), notice(401)], ["wait", "wait"]),
    "401s with a 500 between": ([notice(401), notice(500), notice(401)], ["wait"] * 3),
    "a notice's mere words": ([notice(message="The usage limit has been reached")] * 3, ["wait"] * 3),
    "a wait within the limits": ([notice(429, wait=899)], ["wait"]),
    "a wait past the limits": ([notice(429, wait=901)], ["give_up"]),
    "a wait of an hour": ([notice(429, wait=3600)], ["stop"]),
    "a warning": ([error(401, source=Source.WARNING)] * 4, ["wait"] * 4),
    "three cut steps": ([CUT, seen.Progress(), CUT, seen.Progress(), CUT], ["wait", "wait", "retry"]),
    "cut steps with a whole one between": ([CUT, CUT, seen.StepFinished(), CUT], ["wait"] * 3),
    "cut steps that ran tools": ([CUT, CUT, seen.ToolStarted("a"), CUT], ["wait"] * 3),
    "a doomed subagent": ([notice(402, descendant="a")] * 2, ["abort_descendant", "wait"]),
    "a subagent's final error": ([error(402, descendant="a")], ["wait"]),
    "a subagent's cut steps": ([seen.StepCut("a")] * 3, ["wait", "wait", "abort_descendant"]),
    "the tap alone": ([tapped(402)] * 3, ["wait", "wait", "stop"]),
    "the tap on what can pass": ([tapped(500)] * 4, ["wait"] * 4),
    "the tap on unlike failures": ([tapped(402), tapped(401), tapped(402)], ["wait"] * 3),
    "the tap, with a good response between": (
        [tapped(402), tapped(402), seen.StepFinished(), tapped(402)],
        ["wait"] * 3,
    ),
    "the tap on a wait past the limits": ([tapped(429, headers={"retry-after": "1000"})], ["give_up"]),
    "the tap behind a vague notice": ([tapped(429, NO_QUOTA), notice()], ["wait", "stop"]),
    "the tap behind a notice of its status": ([tapped(429, NO_QUOTA), notice(429)], ["wait", "stop"]),
    "the tap on a side request": ([tapped(402), notice(529)], ["wait", "wait"]),
    "the tap on a side request, by kind": ([tapped(402), notice(message="Overloaded")], ["wait", "wait"]),
    "the tap behind a bare rate limit": (
        [tapped(429, NO_QUOTA), notice(message="Rate limit")],
        ["wait", "stop"],
    ),
    "the tap's 402 beside a rate limit": ([tapped(402), notice(message="Rate limit")], ["wait", "wait"]),
    "the tap's like kind with another status": ([tapped(429), notice(402), notice(402)], ["wait", "stop"]),
    "the tap's quota behind a 400": ([tapped(400, NO_QUOTA), notice(400)], ["wait", "stop"]),
    "the tap's mere hint": (
        [tapped(402, "x"), tapped(None, "no auth available"), notice(402)],
        ["wait"] * 2 + ["stop"],
    ),
    "a spent quota sent as a 403": ([tapped(403, NO_QUOTA), notice(403)], ["wait", "stop"]),
    "a wait that ends at the limit": ([notice(429, wait=900)], ["wait"]),
    "three cuts after a whole step": ([seen.StepFinished(), CUT, CUT, CUT], ["wait", "wait", "retry"]),
    "an agent's own retry for a lost login": (
        [
            seen.FailureReported(
                {"type": "retry", "action": {"reason": "auth_unavailable"}}, Source.RETRY_NOTICE
            )
        ],
        ["stop"],
    ),
    "a subagent called again": (
        [notice(402, descendant="a"), seen.DescendantEnded("a"), notice(402, descendant="a")],
        ["abort_descendant"] * 2,
    ),
    "a subagent's cuts, once it is called again": (
        [seen.StepCut("a"), seen.StepCut("a"), seen.DescendantEnded("a"), seen.StepCut("a")],
        ["wait"] * 3,
    ),
    "nothing after a stop": ([error(401), error(402), CUT], ["stop"]),
}


@pytest.mark.parametrize(("observations", "expected"), IN_MID_ATTEMPT.values(), ids=IN_MID_ATTEMPT)
def test_a_report_gets_its_decision(observations, expected):
    assert decisions(started(), *observations) == expected


TOOL, SESSION = seen.ToolStarted("a"), seen.SessionKnown("s")
AT_THE_END = {
    "an answer": ([ANSWERED], None, "done"),
    "a recovery": ([notice(529), error(500), seen.Progress(), ANSWERED], None, "done"),
    "an error after the answer": ([ANSWERED, error(500)], "provider-unavailable", "retry"),
    "a subagent's error after the answer": ([ANSWERED, error(500, descendant="a")], None, "done"),
    "no sign of an end": ([seen.Progress("Half")], "agent-failed", "give_up"),
    "no text and no tool": ([seen.TurnFinished(" \n")], "provider-unavailable", "retry"),
    "no text after a tool": ([TOOL, seen.TurnFinished("")], None, "done"),
    "an end while retrying": ([notice(429)], "provider-rate-limited", "retry"),
    "an end on a cut step": ([CUT], "provider-unavailable", "retry"),
    "an error that progress overtook": ([error(500), seen.Progress()], "agent-failed", "give_up"),
    "an error and a good side request": ([error(500), seen.StepFinished()], "provider-unavailable", "retry"),
    "an error that the agent went on to retry": ([error(400), notice(429)], "provider-rate-limited", "retry"),
    "an error that a tool overtook": ([error(500), TOOL], "agent-failed", "give_up"),
    "a warning after the answer": ([ANSWERED, error(500, source=Source.WARNING)], None, "done"),
    "a command that need print nothing": ([seen.TurnFinished(None)], None, "done"),
    "the tap's hint behind an unknown error": (
        [tapped(None, "no auth available"), error(None)],
        "unclassified",
        "give_up",
    ),
    "a rejected request": ([error(400)], "provider-rejected-request", "give_up"),
    "a bad key": ([error(401)], "provider-auth", "stop"),
    "a failure after a tool": ([SESSION, TOOL, error(500)], "provider-unavailable", "resume"),
    "the same with no session": ([TOOL, error(500)], "provider-unavailable", "give_up"),
    "a tool seen while stopping": ([SESSION, CUT, CUT, CUT, TOOL], "provider-unavailable", "resume"),
    "a refused permission": ([seen.PermissionRefused("bash")], "permission-denied", "give_up"),
    "a refusal worked around": ([seen.PermissionRefused("bash"), ANSWERED], None, "done"),
    "a telling warning": ([error(402, source=Source.WARNING)], "provider-quota-exceeded", "stop"),
    "a warning that says nothing": ([error(None, source=Source.WARNING)], "agent-failed", "give_up"),
    "a stated cause": ([seen.TurnFailed(stated="usage limit reached")], "agent-failed", "give_up"),
}


@pytest.mark.parametrize(("observations", "label", "decision"), AT_THE_END.values(), ids=AT_THE_END)
def test_an_attempt_gets_its_ending(observations, label, decision):
    ended = ending(*observations)
    assert (ended.failure and ended.failure.label, ended.decision) == (label, decision)
    assert (ended.wait is not None) == (decision in ("retry", "resume"))


def test_an_answer_does_not_excuse_an_exit_code():
    failure = ending(ANSWERED, exited=Exit(code=9, stderr="first\nlast\n")).failure
    assert failure.label == "agent-failed"
    assert failure.detail.endswith("code 9: last")


@pytest.mark.parametrize(
    ("outcome", "label"), [(Outcome.LOST, "interrupted"), (Outcome.NOT_STARTED, "agent-not-started")]
)
def test_an_agent_that_is_lost_or_missing_is_not_tried_again(outcome, label):
    ended = ending(exited=Exit(outcome, detail="It is gone."))
    assert (ended.failure.label, ended.failure.detail, ended.wait) == (label, "It is gone.", None)


def test_a_stop_that_was_not_confirmed_forbids_a_retry():
    ended = ending(CUT, CUT, CUT, exited=Exit(Outcome.LOST, detail="not confirmed"))
    assert (ended.failure.kind, ended.wait) == ("truncated", None)
    assert "not confirmed" in ended.failure.detail


@pytest.mark.parametrize(("attempts", "decision"), [(None, "give_up"), (2, "retry")])
def test_a_text_command_is_retried_only_when_asked(attempts, decision):
    assert ending(error(500), traits=TEXT_COMMAND, attempts=attempts).decision == decision


def test_a_text_commands_own_output_does_not_clear_what_the_tap_saw():
    ended = ending(tapped(401), seen.Progress("Traceback"), traits=TEXT_COMMAND, exited=Exit(code=1))
    assert ended.failure.label == "provider-auth"


@pytest.mark.parametrize(("jitter", "expected"), [(0, [2, 4, 8, 16, 32, 60]), (1, [2.5, 5, 10, 20, 40, 75])])
def test_the_backoff_doubles_up_to_a_minute_until_the_attempts_are_spent(jitter, expected):
    state, waits = started(attempts=7), []
    for _ in range(7):
        decisions(state, error(500))
        waits.append(state.end_attempt(Exit(), 0, jitter).wait)
        state.begin_attempt(0)
    assert waits == [*expected, None]


def test_the_providers_wait_is_kept_unless_it_passes_a_limit():
    throttled = error(429, headers={"retry-after": "40"})
    assert ending(throttled).wait == 40
    ended = ending(throttled, deadline=30)
    assert (ended.failure.label, ended.ended_by, ended.wait) == ("provider-rate-limited", "limit", None)
    assert "deadline of 30s" in ended.failure.detail


def test_an_overflow_is_restarted_once_and_only_when_asked():
    overflow = seen.FailureReported({"name": "ContextOverflowError"})
    assert ending(overflow).decision == "give_up"
    state, made = started(restart_on_overflow=True), []
    for _ in range(2):
        decisions(state, TOOL, overflow)
        made.append(state.end_attempt(Exit(), 0).decision)
        state.begin_attempt(0)
    assert made == ["restart", "give_up"]


def test_a_resumed_attempt_that_says_and_does_nothing_is_empty():
    state = started()
    decisions(state, SESSION, TOOL, error(500))
    state.end_attempt(Exit(), 0)
    state.begin_attempt(0)
    decisions(state, seen.TurnFinished(""))
    assert state.end_attempt(Exit(), 0).failure.kind == "empty"


CLOCK = {
    "silence": ([], 100),
    "progress": ([(10, seen.Progress())], 110),
    "a subagent's progress": ([(10, seen.Progress(descendant="a"))], 110),
    "retries": ([(10, notice(500)), (20, notice(500))], 100),
    "one cut after a long answer": ([(90, seen.Progress()), (91, CUT)], 190),
    "cut after cut": ([(10, seen.Progress()), (11, CUT), (50, seen.Progress()), (51, CUT)], 110),
    "an answer under way after a cut": ([(11, CUT), (50, seen.Progress())], 150),
    "a whole step after a cut": ([(11, CUT), (50, seen.StepFinished()), (60, CUT)], 150),
    "a subagent that ends with no tool running": ([(50, seen.DescendantEnded("d"))], 150),
    "a running tool": ([(10, TOOL)], math.inf),
    "a finished tool": ([(10, TOOL), (500, seen.ToolEnded("a"))], 600),
    "one of two tools": ([(10, TOOL), (10, seen.ToolStarted("b")), (20, seen.ToolEnded("a"))], math.inf),
    "a subagent": ([(10, seen.ToolStarted("a", subagent=True))], 110),
    "a subagent's tool": ([(10, seen.ToolStarted("a", descendant="d"))], math.inf),
    "a tool that went with its subagent": (
        [(10, seen.ToolStarted("a", descendant="d")), (500, seen.DescendantEnded("d"))],
        600,
    ),
}


@pytest.mark.parametrize(("timeline", "limit"), CLOCK.values(), ids=CLOCK)
def test_inactivity_is_time_without_progress(timeline, limit):
    state = started(inactivity=100)
    for now, observation in timeline:
        state.observe(observation, now)
    assert state.facts.clock.limit_at == limit


def test_inactivity_runs_on_across_attempts():
    state = started(inactivity=100)
    decisions(state, error(500), now=30)
    state.end_attempt(Exit(), 30)
    state.begin_attempt(32)
    assert state.tick(99) is None
    assert state.tick(100).failure.label == "timed-out"


def test_the_deadline_holds_while_a_tool_runs_and_counts_time_before_an_adoption():
    state = RunState(Limits(deadline=50), Traits(), now=1000, spent=20)
    state.begin_attempt(1000)
    state.observe(TOOL, 1001)
    assert state.next_limit() == 1030
    assert "deadline of 50s" in state.tick(1030).failure.detail


@pytest.mark.parametrize(
    ("observations", "label"),
    [([notice(429)], "provider-rate-limited"), ([notice(429), seen.Progress()], "timed-out")],
)
def test_a_limit_keeps_the_label_of_a_provider_that_is_still_failing(observations, label):
    state = started(inactivity=10)
    decisions(state, *observations)
    state.tick(10)
    ended = state.end_attempt(Exit(code=143), 11)
    assert (ended.failure.label, ended.ended_by, ended.wait) == (label, "limit", None)


def test_a_cancel_beats_the_retry_that_a_stop_would_have_led_to():
    state = started()
    decisions(state, CUT, CUT, CUT)
    state.cancel(Label.CANCELLED, "Enough.")
    ended = state.end_attempt(Exit(), 0)
    assert (ended.failure.label, ended.ended_by, ended.wait) == ("cancelled", "cancel", None)


def test_only_an_overflow_is_restarted_and_at_once():
    assert ending(error(400), restart_on_overflow=True).decision == "give_up"
    assert ending(seen.FailureReported({"name": "ContextOverflowError"}), restart_on_overflow=True).wait == 0


def test_a_subagent_that_cannot_be_aborted_is_left_alone():
    assert decisions(started(Traits()), notice(402, descendant="a")) == ["wait"]


def test_no_attempt_is_planned_for_the_very_time_of_a_limit():
    assert ending(error(429, headers={"retry-after": "30"}), deadline=30).wait is None


@pytest.mark.parametrize(
    ("observations", "exited", "detail"),
    [
        ([seen.TurnFailed("too many turns")], Exit(code=1), "too many turns"),
        ([], Exit(code=0), "the agent ended without finishing its turn"),
        ([], Exit(code=9), "the agent exited with code 9, without detail"),
        (
            [notice(429, wait=1000)],
            Exit(),
            "It failed. (a wait of 16m40s would pass the patience of 15m)",
        ),
        ([notice(402)], Exit(), "It failed."),
        ([CUT], Exit(), "the provider's stream ended before the answer did"),
        ([CUT, CUT], Exit(), "the provider's stream ended before the answer did, 2 times in a row"),
    ],
)
def test_a_failure_says_why(observations, exited, detail):
    assert ending(*observations, exited=exited).failure.detail == detail


def test_what_a_failed_agent_stated_is_kept():
    assert ending(seen.TurnFailed(stated="No credit.")).failure.agent_stated == "No credit."


def test_a_tool_that_ends_with_its_attempt_starts_the_clock_again():
    state = started(inactivity=100)
    decisions(state, SESSION, TOOL, error(500))
    state.end_attempt(Exit(), 500)
    state.begin_attempt(502)
    assert state.next_limit() == 600


def test_the_output_of_attempt_after_failed_attempt_is_no_progress():
    state = started(inactivity=100)
    for now in (10, 50):
        decisions(state, seen.Progress(), seen.TurnFinished(""), now=now)
        state.end_attempt(Exit(), now)
        state.begin_attempt(now)
    assert state.next_limit() == 110


def test_the_first_reason_to_cancel_holds():
    state = started()
    state.cancel(Label.CANCELLED, "Enough.")
    state.cancel(Label.INTERRUPTED, "Shutting down.")
    assert state.end_attempt(Exit(), 0).failure.label == "cancelled"


def test_an_agent_that_lingers_after_its_turn_is_said_to():
    state = started(inactivity=10)
    decisions(state, ANSWERED)
    assert "did not exit" in state.tick(10).failure.detail
