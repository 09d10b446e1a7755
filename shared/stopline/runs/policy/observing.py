"""What each observation changes in the facts of a run, and whether it ends the attempt."""

import math
from typing import TypeAlias, assert_never

from stopline.rule.classifier import classify_provider_failure
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.rule.tables.codes import RETRY_REASONS
from stopline.runs import observations as seen
from stopline.runs.failures import own_failure, provider_failure
from stopline.runs.policy import next_attempt, reports
from stopline.runs.policy.attempt import Ruling
from stopline.runs.policy.facts import RunFacts
from stopline.runs.policy.loops import REPEATS
from stopline.runs.policy.trouble import JudgedReport
from stopline.runs.policy.turns import TurnEnd
from stopline.runs.record import Decision, EndedBy, Failure, Reason, ToolState
from stopline.verdict import Label

EXIT_SECONDS = 10.0  # for an agent to exit once its turn is over

_WaitOrDescendant: TypeAlias = (
    seen.WaitStarted | seen.WaitEnded | seen.DescendantStarted | seen.DescendantEnded
)


def observe(run: RunFacts, observation: seen.Observation, now: float, date: float | None) -> Ruling | None:
    attempt = run.attempt
    match observation:
        case seen.Progress():
            _progress(run, observation, now)
        # The next four say whether a retry is safe and what was used, so they count during a stop too.
        case seen.SessionKnown(session):
            run.work.session = session
        case seen.ToolStarted():
            return _tool_started(run, observation, now)
        case seen.ToolEnded():
            return _tool_ended(run, observation, now)
        case seen.UsageReported():
            return _usage_reported(run, observation)
        case _ if run.stopping:
            pass
        case seen.StepFinished():
            _step_finished(run, observation, now)
        case seen.StepCut(descendant):
            return _report(run, attempt.troubles[descendant].cut(), descendant, now)
        case seen.FailureReported(descendant=descendant):
            return _report(run, attempt.troubles[descendant].add(_judged(observation, date)), descendant, now)
        case seen.LoopReported(detail):
            again = run.work.tools.loop_reported()
            return run.halt_runaway(own_failure(Label.AGENT_LOOPED, detail), Reason.LOOP, again=again)
        case seen.PermissionRefused(detail):
            attempt.refusal = detail
        case seen.TurnStarted():
            attempt.turn = None
            attempt.reopen_turn()
            run.milestone(now)
        case seen.TurnFinished() | seen.TurnFailed() | seen.OutputLimitReached():
            _turn_ended(run, observation, now)
        case _:
            _pending_changed(run, observation, now)
    return None


def _progress(run: RunFacts, progress: seen.Progress, now: float) -> None:
    attempt = run.attempt
    if run.stopping:
        return
    if not run.traits.shows_tools:  # a text command's output may be its own error message
        run.clock.progress(now)
        if progress.text:
            run.history.recover()
    elif not progress.text.isspace():
        run.clock.progress(now)
        attempt.troubles[progress.descendant].progress()
        attempt.reopen_turn()
        if progress.text:
            attempt.wrote = attempt.step_has_text = True
            attempt.tool_was_last = False


def _tool_started(run: RunFacts, tool: seen.ToolStarted, now: float) -> Ruling | None:
    attempt = run.attempt
    run.work.tools.start(tool, now)
    attempt.called_a_tool = True
    if run.stopping:
        return None
    attempt.troubles[tool.descendant].progress()
    attempt.troubles[tool.descendant].step_finished()
    attempt.reopen_turn()
    if tool.descendant is None:
        run.earlier_answer = ""
        attempt.tool_was_last, attempt.step_has_text = True, False
    _responded(run, tool.descendant, now)
    run.milestone(now)
    return _check_budget(run)


def _tool_ended(run: RunFacts, tool: seen.ToolEnded, now: float) -> Ruling | None:
    loop = run.work.tools.end(tool, now)
    if tool.state in (ToolState.SUCCEEDED, ToolState.FAILED):
        _finished_work(run)
    if run.stopping:
        return None
    run.milestone(now)
    if tool.state is not ToolState.INTERRUPTED:  # a long tool must not use up the patience
        run.history.recover()
    if not loop:
        return None
    calls = f"the same {len(loop.names)} calls" if loop.names[1:] else "the same call"
    detail = f"the agent made {calls} ({', '.join(loop.names)}) {REPEATS} times over, with the same results"
    return run.halt_runaway(own_failure(Label.AGENT_LOOPED, detail), Reason.LOOP, again=loop.again)


def _finished_work(run: RunFacts) -> None:
    run.attempt.finished_work = True
    run.history.fruitless_attempts = run.cut_answers = 0


def _usage_reported(run: RunFacts, report: seen.UsageReported) -> Ruling | None:
    """A text that passes the budget may be the final answer, so it is the next response that ends the run."""
    one_more = run.over_budget and run.attempt.usage.is_new(report)
    run.attempt.usage.add(report)
    return _check_budget(run) if one_more or run.attempt.tool_was_last else None


def _check_budget(run: RunFacts) -> Ruling | None:
    failure = None if run.stopping else run.over_budget
    return run.halt_at_limit(failure) if failure else None


def _step_finished(run: RunFacts, step: seen.StepFinished, now: float) -> None:
    attempt = run.attempt
    attempt.troubles[step.descendant].step_finished()
    run.clock.milestone(now)
    if step.descendant is not None or (attempt.step_has_text and not step.tapped):
        _responded(run, step.descendant, now)
    if step.descendant is None and not step.tapped:
        attempt.step_has_text = False


def _responded(run: RunFacts, descendant: str | None, now: float) -> None:
    # An agent's retry notices need not say whose they are, so a subagent's response ends a streak too.
    run.history.recover()
    if descendant is None:
        run.history.prove(now)
        run.attempt.responded = run.work.responded = True


def _turn_ended(run: RunFacts, turn: TurnEnd, now: float) -> None:
    attempt = run.attempt
    attempt.turn, attempt.turn_over = turn, True
    if run.idle:
        attempt.exit_due_at = now + EXIT_SECONDS
    whole = isinstance(turn, seen.TurnFinished) and not turn.ended_empty and (turn.answer or "").strip()
    if whole:
        run.work.tools.end_turn()
        run.cut_answers = 0
        if run.work.session and not run.traits.exits_after_turn:  # its caller's next message is new work
            _finished_work(run)
    if run.traits.shows_tools and (whole or isinstance(turn, seen.OutputLimitReached)):
        _responded(run, None, now)


def _pending_changed(run: RunFacts, change: _WaitOrDescendant, now: float) -> None:
    attempt = run.attempt
    match change:
        case seen.DescendantStarted(descendant):
            attempt.descendants.add(descendant)
            return
        case seen.DescendantEnded(descendant):
            attempt.troubles.pop(descendant, None)
            attempt.doomed.discard(descendant)
            attempt.descendants.discard(descendant)
            run.work.tools.end_descendant(descendant)
        case seen.WaitStarted(name):
            attempt.waits.add(name)
            attempt.exit_due_at = math.inf  # what it waits for may give it another turn
        case seen.WaitEnded(name):
            attempt.waits.discard(name)
        case _:
            assert_never(change)
    run.milestone(now)


def _judged(report: seen.FailureReported, date: float | None) -> JudgedReport:
    signal = terminal_signal_from_payload(
        report.payload, status=report.status, headers=report.headers, now=date
    )
    final = signal.retry_reason in RETRY_REASONS
    return JudgedReport(classify_provider_failure(signal), report.source, signal.status, final)


def _report(run: RunFacts, report: JudgedReport, descendant: str | None, now: float) -> Ruling:
    attempt, failure = run.attempt, provider_failure(report.verdict)
    _note_failure(run, report, failure, descendant, now)
    trouble, situation = attempt.troubles[descendant], run.situation(now)
    wait = failure.retry_after or 0
    retrying = report.source is seen.Source.RETRY_NOTICE or (report.source is seen.Source.TAP and wait)
    if retrying and situation.rest_of(situation.longest_wait) > 0:  # patience counts now, not silence
        trouble.retries_at = max(trouble.retries_at, now + wait)
    waiting = Ruling(failure, Decision.WAIT, None, report.source, descendant)
    if descendant is not None:
        if descendant in attempt.doomed or not reports.aborts_descendant(report, trouble, situation):
            return waiting
        attempt.doomed.add(descendant)
        return waiting._replace(decision=Decision.ABORT_DESCENDANT)
    reaction = reports.react(report, trouble, situation)
    if report.from_the_agent:
        attempt.wake_at, attempt.final = now + reaction.wake_in, report.final
    return halt_on_failure(run, failure, report.source, now) if reaction.ends_attempt else waiting


def _note_failure(
    run: RunFacts, report: JudgedReport, failure: Failure, descendant: str | None, now: float
) -> None:
    attempt = run.attempt
    trouble = attempt.troubles[descendant]
    # An agent may retry without a word. Where its responses cannot be seen, nothing would end the streak.
    in_silence = run.traits.shows_tools and reports.keeps_failing_on_the_wire(report, trouble)
    if report.from_the_agent or in_silence or reports.dooms(report, trouble):
        run.history.fail(now, looks_final=descendant is None and next_attempt.looks_final(failure))
    if report.from_the_agent and descendant is None:
        run.clock.setback()
        attempt.step_has_text = False
        if not isinstance(attempt.turn, seen.TurnFailed):
            attempt.turn = None
            attempt.reopen_turn()


def halt_on_failure(run: RunFacts, failure: Failure, source: seen.Source | None, now: float) -> Ruling:
    """End the attempt on a provider's failure, with the decision that is to be expected after it."""
    run.history.fail(now)
    expected = next_attempt.after_failure(failure, run.situation(now), final=run.attempt.final)
    run.halt = Ruling(failure, expected.decision, EndedBy.VERDICT, source)
    return run.halt
