"""Judges an attempt whose agent has left: how it ended, what follows, and what is kept of its answer."""

from dataclasses import replace

from stopline.durations import format_duration
from stopline.runs import observations as seen
from stopline.runs.failures import own_failure, with_note
from stopline.runs.plan import CheckFailed
from stopline.runs.policy import next_attempt, turns
from stopline.runs.policy.attempt import Ending, Ruling
from stopline.runs.policy.facts import RunFacts
from stopline.runs.policy.fallbacks import OWN, FailedChoice
from stopline.runs.policy.next_attempt import Next
from stopline.runs.policy.situation import Situation
from stopline.runs.record import Choice, Decision, EndedBy, Failure, Reason
from stopline.runs.seam import Exit, Outcome
from stopline.runs.usage import AttemptUsage
from stopline.verdict import Kind, Label

RESUMES_FOR_A_CUT_ANSWER = 3
RESUMES_FOR_A_FAILED_CHECK = 3
START_AFRESH = "Every resume of its session was rejected, so start the job afresh."
NOT_THE_PROVIDER = "It was not tried again, because nothing shows that its provider failed."
_KEEP_THE_ANSWER = (Label.PERMISSION_DENIED, Label.VERIFY_FAILED, Label.TIMED_OUT)


def end_attempt(run: RunFacts, exited: Exit, now: float, jitter: float) -> Ending:
    attempt = run.attempt
    if exited.outcome in (Outcome.LOST, Outcome.CRASHED) and not run.traits.adoptable:
        run.work.tools.assume_ran()  # it may have worked on unwatched
    run.work.tools.end_attempt()
    if run.clock.resting:
        attempt.waits.clear()
        run.milestone(now)
    ending = Ending(None, Decision.DONE, EndedBy.AGENT)
    if failure := failure_of(run, exited, now):
        if exited.detail not in failure.detail:
            failure = with_note(failure, exited.detail)
        if isinstance(attempt.turn, seen.TurnFailed):
            failure = replace(failure, agent_stated=attempt.turn.stated)
        ending = _failed(run, failure, exited, now, jitter)
    run.used_before, attempt.usage = run.used, AttemptUsage()
    return _with_answer(run, ending)


def failure_of(run: RunFacts, exited: Exit, now: float) -> Failure | None:
    """Why the attempt failed, if it did."""
    attempt, tools = run.attempt, run.work.tools
    if failure := run.halt.failure if run.halt else turns.failure_to_run(exited):
        return failure
    if attempt.exit_overdue:
        exited = exited._replace(code=0)
    if isinstance(attempt.turn, seen.OutputLimitReached):
        return own_failure(Label.AGENT_FAILED, turns.CUT_AT_THE_LIMIT)
    if not isinstance(attempt.turn, seen.TurnFinished):
        return turns.failure_of_unfinished(
            attempt.turn, exited, attempt.troubles[None].cause, attempt.refusal
        )
    if tools.all_refused and not exited.code:
        return own_failure(
            Label.PERMISSION_DENIED, f"all {tools.refused} of the agent's tool calls were refused"
        )
    worked, resumable = attempt.called_a_tool, run.situation(now).can_go_on
    return turns.failure_of_finished(attempt.turn, exited, worked=worked, resumable=resumable)


def check_failed(run: RunFacts, check: CheckFailed | None) -> None:
    if run.halt:
        return
    if check is None:
        run.halt_at_limit(own_failure(Label.TIMED_OUT, f"the check of its work reached {run.clock.limit}"))
        return
    run.failed_checks += 1
    failure = own_failure(Label.VERIFY_FAILED, f"{check.summary}\n{check.output}".strip())
    reason, again = Reason.VERIFY if check.ran else None, run.failed_checks > RESUMES_FOR_A_FAILED_CHECK
    run.halt = Ruling(failure, Decision.GIVE_UP, EndedBy.VERDICT, reason=reason, again=again)


def _with_answer(run: RunFacts, ending: Ending) -> Ending:
    attempt, turn, failure = run.attempt, run.attempt.turn, ending.failure
    start = run.earlier_answer
    if isinstance(turn, seen.OutputLimitReached) and ending.reason is Reason.OUTPUT_LIMIT:
        run.earlier_answer += turn.answer
    elif attempt.wrote or ending.decision is not Decision.RESUME:  # else the rest is still to be asked for
        run.earlier_answer = ""
    if ending.wait is not None:  # the record keeps the start, for a gateway that takes the run over
        return ending._replace(answer=run.earlier_answer or None)
    if not isinstance(turn, seen.TurnFinished):
        return ending
    if failure and not (attempt.turn_over and failure.label in _KEEP_THE_ANSWER):
        return ending
    return ending._replace(answer=start + (turn.answer or "") or turn.answer, answer_cut=turn.answer_cut)


def _failed(run: RunFacts, failure: Failure, exited: Exit, now: float, jitter: float) -> Ending:
    halt = run.halt
    ended_by = halt.ended_by if halt and halt.ended_by else EndedBy.AGENT
    if halt and not halt.reason:
        if failure.kind is None or ended_by is not EndedBy.VERDICT:  # a cancel or a hard limit
            return Ending(failure, halt.decision, ended_by)
        halt = None  # on a provider's failure, which is judged below like any other
    if exited.outcome is Outcome.LOST:  # it may still be at work
        return Ending(failure, Decision.STOP if failure.stop else Decision.GIVE_UP, ended_by)
    following = _next(run, failure, halt, exited, now, jitter)
    if following.wait is not None and (spent := run.over_budget):
        return Ending(with_note(spent, failure.detail), Decision.GIVE_UP, EndedBy.LIMIT)
    if following.limit:
        wait = next_attempt.announced_wait(failure)
        what = f"a wait of {format_duration(wait)}" if wait else "another attempt"
        failure, ended_by = with_note(failure, f"{what} would pass {following.limit}"), EndedBy.LIMIT
    if following.choice:
        situation = run.situation(now, jitter)
        fall_back(run, following.choice, failure, situation, following.wait or 0, following.wait_if_alone)
    why_not = START_AFRESH if _resume_was_rejected(run, failure) else following.why_not
    return Ending(
        failure, following.decision, ended_by, following.wait, reason=following.reason, why_not=why_not
    )


def fall_back(
    run: RunFacts,
    choice: Choice,
    failure: Failure,
    situation: Situation,
    wait: float = 0,
    wait_if_alone: float | None = None,
) -> None:
    """The choice that is left keeps the attempts and the doubt that it still had, for a return to it."""
    history, now, agent = run.history, situation.now, run.fallbacks.current.agent
    if wait_if_alone is not None:
        left = FailedChoice(failure.kind, now + wait_if_alone, history.proven, history.streak)
    else:
        ready_in = next_attempt.wait_until_it_could_pass(failure, situation)
        left = FailedChoice(failure.kind, None if ready_in is None else now + ready_in, history.proven)
    before = run.fallbacks.change(choice, left)
    streak = replace(before.unfinished, since=now + wait) if before and before.unfinished else None
    history.change_choice(streak, proven=bool(before and before.proven), untried=before is None)
    if not situation.safe_to_repeat:
        run.fallbacks.rule_out(agent)


def _next(
    run: RunFacts, failure: Failure, halt: Ruling | None, exited: Exit, now: float, jitter: float
) -> Next:
    reason = halt and halt.reason
    if exited.outcome in (Outcome.CRASHED, Outcome.CRASHED_IDLE) or reason is Reason.INTERRUPTED:
        return _after_interruption(run, now)
    if halt and reason and reason is not Reason.STALL:
        run.milestone(now)
        return next_attempt.after_runaway(reason, run.situation(now), again=halt.again)
    if not halt and isinstance(run.attempt.turn, seen.OutputLimitReached):
        run.cut_answers += 1
        again = run.cut_answers > RESUMES_FOR_A_CUT_ANSWER
        return next_attempt.after_runaway(Reason.OUTPUT_LIMIT, run.situation(now), again=again)
    never_worked = exited.outcome is Outcome.NOT_STARTED or _on_a_fallback_that_never_worked(run)
    if not (halt or failure.kind or never_worked):
        its_own = failure.label == Label.AGENT_FAILED and run.traits.shows_tools
        return Next(Decision.GIVE_UP, why_not=NOT_THE_PROVIDER if its_own else "")
    run.clock.setback()
    run.history.end_attempt(now, failure, stalled=bool(halt), looks_final=next_attempt.looks_final(failure))
    run.history.fruitless_attempts += run.attempt.responded and not run.attempt.finished_work
    situation = run.situation(now, jitter)
    if halt:
        return next_attempt.after_stall(failure, situation, again=halt.again)
    following = next_attempt.after_failure(failure, situation, final=run.attempt.final)
    may_restart = run.limits.restart_on_overflow and not run.restarted
    if following.wait is None and failure.kind is Kind.CONTEXT_OVERFLOW and may_restart:
        run.restarted = True
        return Next(Decision.RESTART, 0, Reason.OVERFLOW)
    return following


def _after_interruption(run: RunFacts, now: float) -> Next:
    run.free_attempts += 1
    run.milestone(now)
    if not run.traits.shows_tools:
        return Next(Decision.STOP if run.halt else Decision.GIVE_UP)
    return next_attempt.go_on(0, Reason.INTERRUPTED, run.situation(now))


def _on_a_fallback_that_never_worked(run: RunFacts) -> bool:
    """An agent may refuse a key or a model by itself, and then the next fallback should have its turn."""
    return run.fallbacks.current != OWN and not run.history.proven and run.traits.shows_tools


def _resume_was_rejected(run: RunFacts, failure: Failure) -> bool:
    rejected = failure.kind is Kind.INVALID_REQUEST or failure.label == Label.AGENT_FAILED
    return rejected and run.attempt.resumed and not (run.attempt.responded or run.attempt.wrote)
