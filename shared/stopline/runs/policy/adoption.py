"""Rebuilds the facts of a run from its record, when another process goes on with it."""

import math
from datetime import datetime
from functools import reduce
from itertools import takewhile

from stopline.runs.policy.ending import fall_back
from stopline.runs.policy.facts import RunFacts
from stopline.runs.policy.fallbacks import OWN
from stopline.runs.record import Decision, Reason, Record
from stopline.runs.usage import plus


def restore(run: RunFacts, record: Record, now: float) -> bool:
    """Says whether the run can go on without running a tool twice."""
    if not record.attempts:
        return True
    last = record.attempts[-1]
    _restore_counts(run, record)
    if record.tools_ran and run.traits.shows_tools:
        first_call = record.tool_calls[0].started_at if record.tool_calls else None
        run.history.prove(
            run.clock.started_at + _between(record.started_at, first_call) if first_call else now
        )
    if run.traits.shows_tools and (failing_for := _time_spent_failing(record)):
        run.history.failing_since = now - failing_for
    _restore_choices(run, record, now)
    if last.ended_at or not last.handle or run.traits.adoptable:  # else some of the rest may be lost
        run.earlier_answer = record.answer or ""
    if last.ended_at is None:
        return True
    if last.next_reason == Reason.STALL:
        run.history.end_attempt(now, last.failure, stalled=True)
    as_planned = last.decision is not Decision.FALL_BACK and run.fallbacks.offers(last.changed or OWN)
    return as_planned or bool(run.work.session or not run.work.tools.ran or run.limits.attempts)


def _restore_counts(run: RunFacts, record: Record) -> None:
    ended = [attempt for attempt in record.attempts if attempt.ended_at]
    reasons = [attempt.next_reason for attempt in ended]
    run.number, run.free_attempts = ended[-1].number if ended else 0, reasons.count(Reason.INTERRUPTED)
    run.failed_checks, run.restarted = reasons.count(Reason.VERIFY), Reason.OVERFLOW in reasons
    worked_in = record.tool_calls[-1].attempt if record.tool_calls else 0
    since_work = [attempt.next_reason for attempt in reversed(ended) if attempt.number >= worked_in]
    run.cut_answers = len(list(takewhile(lambda reason: reason == Reason.OUTPUT_LIMIT, since_work)))
    run.used_before = reduce(plus, (attempt.usage for attempt in ended), run.used_before)


def _time_spent_failing(record: Record) -> float:
    """Since the last attempt that got anywhere. Time when nobody supervised the run does not count."""
    with_calls = {call.attempt for call in record.tool_calls}
    spent, later = 0.0, None
    if (record.usage.tokens or 0) > sum(attempt.usage.tokens or 0 for attempt in record.attempts):
        return spent  # the open attempt has had a response
    for attempt in reversed(record.attempts):
        failed = bool(attempt.failure and attempt.failure.kind)
        if failed and later:
            spent += attempt.wait or 0
        if attempt.usage.tokens or attempt.number in with_calls:
            break
        if attempt.ended_at and not failed and attempt.next_reason != Reason.INTERRUPTED:
            break
        if failed and attempt.ended_at:
            spent += _between(attempt.started_at, attempt.ended_at)
        later = attempt
    return spent


def _restore_choices(run: RunFacts, record: Record, now: float) -> None:
    """Go through the run's changes of key, model and agent again, so that none is tried twice."""
    previous = None
    for attempt in record.attempts:
        choice = attempt.changed or OWN
        offered = choice if run.fallbacks.offers(choice) else OWN
        if previous and previous.failure and offered != run.fallbacks.current:
            fall_back(run, offered, previous.failure, run.situation(now))
        previous, work = attempt, run.works[choice.agent]
        work.session = attempt.session or work.session
        work.tools.timed_out |= attempt.next_reason == Reason.TOOL_TIMEOUT
        if record.tools_ran:
            work.tools.assume_ran()
        if attempt.next_reason == Reason.LOOP:
            work.tools.assume_looped(calls_since=sum(c.attempt > attempt.number for c in record.tool_calls))
    last, situation = record.attempts[-1], run.situation(now)
    if last.decision is Decision.FALL_BACK and last.failure:  # the record does not say to which
        waiting = run.fallbacks.could_pass(now, math.inf, same_agent=situation.safe_to_repeat)
        if following := situation.untried_fallback(last.failure) or (waiting and waiting[0]):
            fall_back(run, following, last.failure, situation)
    elif any(call.attempt == last.number for call in record.tool_calls):
        run.history.prove(now)


def _between(start: datetime | None, end: datetime) -> float:
    return (end - start).total_seconds() if start else 0
