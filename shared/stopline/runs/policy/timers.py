"""When time alone ends an attempt: a hard limit, a late exit, a long backoff, a hung tool or a stall."""

import math
from dataclasses import replace

from stopline.durations import format_duration
from stopline.runs import observations as seen
from stopline.runs.failures import own_failure, provider_failure, with_note
from stopline.runs.policy.attempt import Ruling
from stopline.runs.policy.facts import RunFacts
from stopline.runs.policy.observing import halt_on_failure
from stopline.runs.policy.tools import OpenCall
from stopline.runs.record import Failure, Reason
from stopline.verdict import Label

START_SECONDS = 15.0  # for an agent to start and make its first request


def next_limit(run: RunFacts) -> float:
    if run.stopping:
        return math.inf
    exit_due_at = run.attempt.exit_due_at if run.traits.exits_after_turn else math.inf
    tool_due_at = call.due_at if (call := run.work.tools.due) else math.inf
    return min(run.clock.limit_at, exit_due_at, _wake_at(run), tool_due_at, _stall_at(run))


def tick(run: RunFacts, now: float) -> Ruling | None:
    if now < next_limit(run):
        return None
    if run.idle and run.traits.exits_after_turn:
        run.attempt.exit_overdue = True
        return None
    if now >= run.clock.limit_at:
        return run.halt_at_limit(_timed_out(run, run.clock.limit, _failure_before_this_start(run, now)))
    if (failing := run.attempt.troubles[None].failing) and now >= _wake_at(run):
        return halt_on_failure(run, replace(provider_failure(failing), retry_after=None), None, now)
    if (call := run.work.tools.due) and now >= call.due_at:
        return _tool_hung(run, call)
    failure = _timed_out(run, f"the stall limit of {format_duration(_stall_limit(run))} without progress")
    if _finished(run):  # another attempt would do the job again
        return run.halt_at_limit(failure)
    stalled_before = bool(run.history.streak and run.history.streak.stalls)
    return run.halt_runaway(failure, Reason.STALL, again=stalled_before)


def _stall_at(run: RunFacts) -> float:
    if run.clock.resting:
        return math.inf
    retries = (trouble.retries_at for trouble in run.attempt.troubles.values())
    return max([run.clock.silent_since, *retries]) + _stall_limit(run)


def _stall_limit(run: RunFacts) -> float:
    default = None if run.limits.inactivity else run.traits.inactivity
    if _finished(run) and not run.traits.exits_after_turn:
        default = None  # a wrapper script may have more to do
    return run.limits.stall or default or math.inf


def _finished(run: RunFacts) -> bool:
    return run.attempt.turn_over and isinstance(run.attempt.turn, seen.TurnFinished)


def _wake_at(run: RunFacts) -> float:
    waiting = run.history.streak and run.attempt.troubles[None].failing
    return run.attempt.wake_at if waiting else math.inf


def _tool_hung(run: RunFacts, call: OpenCall) -> Ruling:
    tools = run.work.tools
    calls = ", or of ".join(tools.started_with(call))
    detail = f"the tool timeout of {format_duration(call.timeout)} ended a call of {calls}"
    again, tools.timed_out = tools.timed_out, True
    return run.halt_runaway(own_failure(Label.TIMED_OUT, detail), Reason.TOOL_TIMEOUT, again=again)


def _failure_before_this_start(run: RunFacts, now: float) -> Failure | None:
    """An agent that has only just been started again has not yet seen that its provider still fails."""
    attempt, last = run.attempt, run.history.last_failure
    just_started = now - attempt.started_at < START_SECONDS and not attempt.wrote
    return last if just_started and last and last.kind else None


def _timed_out(run: RunFacts, limit: str, earlier: Failure | None = None) -> Failure:
    """While the provider is failing, its label says more."""
    failing = run.attempt.troubles[None].failing
    if failure := provider_failure(failing) if failing else earlier:
        return with_note(failure, f"the run reached {limit}")
    who = "the agent finished a turn but did not exit, and the run" if _finished(run) else "the run"
    return own_failure(Label.TIMED_OUT, f"{who} reached {limit}")
