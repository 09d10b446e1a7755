"""When an agent's queue is held, probed and let go. No I/O, and the time is passed in."""

from dataclasses import replace
from datetime import datetime, timedelta

from stopline.runs.record import Reason, Record, State
from stopline.verdict import Label
from stopline_gateway.journal.queues import AgentQueue, Hold

FAILURES_IN_A_ROW = 3
FIRST_PROBE_SECONDS = 5
LONGEST_PROBE_SECONDS = 120
_AFTER_RESET = timedelta(seconds=5)  # our clock and the provider's differ
_LONGEST_HOLD_SECONDS = 10 * 365 * 86400  # for `hold = "none"`, since a date cannot be infinite
_ACCOUNT_LABELS = (Label.PROVIDER_AUTH, Label.PROVIDER_QUOTA_EXCEEDED, Label.MODEL_NOT_FOUND)
_OUTAGE_LABELS = (Label.PROVIDER_UNAVAILABLE, Label.PROVIDER_RATE_LIMITED)
_NO_EVIDENCE = (Label.CANCELLED, Label.INTERRUPTED)


def would_fail_any_run(ended: Record, now: datetime) -> bool:
    """It ended on the agent's key, quota or model, or on an announced reset."""
    return bool(ended.failure and (ended.failure.label in _ACCOUNT_LABELS or _reset(ended, now)))


def did_nothing(ended: Record) -> bool:
    """`tools_ran` also covers the earlier run whose job this one took over."""
    if not ended.tools_ran:
        return True
    continued = bool(ended.attempts) and ended.attempts[0].reason == Reason.CONTINUED
    unwatched = any(
        (each.changed and each.changed.agent) or each.next_reason == Reason.INTERRUPTED
        for each in ended.attempts
    )
    return continued and not unwatched and not ended.tool_counts.total


def after_run(
    queue: AgentQueue, ended: Record, hold_seconds: float, now: datetime
) -> tuple[AgentQueue, bool]:
    """The queue once this run has ended, and whether the run may go back into it instead."""
    failure, hold = ended.failure, queue.hold
    if ended.state is State.SUCCEEDED or not failure:
        return queue._replace(failures=0, hold=None), False
    if failure.label in _NO_EVIDENCE or (hold and hold.expired):
        return queue, False
    if not hold:
        if not would_fail_any_run(ended, now):
            return queue._replace(failures=0), False
        queue = queue._replace(failures=queue.failures + 1)
        if hold_seconds and (queue.failures >= FAILURES_IN_A_ROW or _reset(ended, now)):
            until = now + timedelta(seconds=min(hold_seconds, _LONGEST_HOLD_SECONDS))
            queue = queue._replace(hold=_rescheduled(Hold(failure, now, until, now), ended, now))
        return queue, False
    if not would_fail_any_run(ended, now) and failure.label not in _OUTAGE_LABELS:
        return queue, False  # a fault of that run's own, so the next may probe at once
    if hold.probe == ended.id:
        if now >= hold.until:
            return queue._replace(hold=replace(hold, failure=failure, expired=True)), False
        hold = _rescheduled(replace(hold, failure=failure, probes=hold.probes + 1), ended, now)
    return queue._replace(hold=hold), did_nothing(ended)


def probing_now(queue: AgentQueue, now: datetime) -> AgentQueue:
    """After a reload, which may have brought a new key."""
    return queue._replace(hold=queue.hold and replace(queue.hold, next_probe=now, probes=0))


def unpaused(queue: AgentQueue, now: datetime) -> AgentQueue:
    """No probe was made during the pause, so that time does not count against the hold."""
    if (hold := queue.hold) and queue.paused_at:
        hold = replace(hold, until=hold.until + (now - max(queue.paused_at, hold.since)), next_probe=now)
    return queue._replace(paused_at=None, hold=hold)


def _rescheduled(hold: Hold, ended: Record, now: datetime) -> Hold:
    # Only the first reset counts. A provider that names a later one each time would hold the queue for ever.
    if not hold.resets_at and (reset := _reset(ended, now)):
        hold = replace(hold, resets_at=reset, until=max(hold.until, reset + _AFTER_RESET))
    pause = min(FIRST_PROBE_SECONDS * 2 ** min(hold.probes, 10), LONGEST_PROBE_SECONDS)
    times = (now + timedelta(seconds=pause), hold.until, hold.resets_at)
    return replace(hold, next_probe=min((at for at in times if at and at > now), default=now))


def _reset(ended: Record, now: datetime) -> datetime | None:
    return ended.resets_at if ended.resets_at and ended.resets_at > now else None
