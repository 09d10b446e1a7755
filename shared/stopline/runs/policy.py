"""The policy of both surfaces: what to do about a report, and what to do after an attempt."""

from typing import NamedTuple

from stopline.runs.observations import Source
from stopline.runs.record import Decision, EndedBy, Failure
from stopline.runs.trouble import Report, Trouble, is_rejection
from stopline.verdict import Kind

CUTS_TO_END = 3
REJECTIONS_TO_STOP = 2  # agents refresh their token after the first
LIKE_TAPS_TO_STOP = 3  # agents shrug off failed side requests, and switch models
FIRST_BACKOFF = 2.0
LONGEST_BACKOFF = 60.0


def ends_attempt(report: Report, trouble: Trouble, time_left: float) -> EndedBy | None:
    """Why this report ends the session's attempt now, or `None` to leave the agent to it."""
    verdict = report.verdict
    match report.source:
        case Source.WARNING:
            return None
        case Source.ERROR:
            return EndedBy.VERDICT if verdict.stop else None
        case Source.RETRY_NOTICE:
            confirmed = not is_rejection(report) or trouble.rejections >= REJECTIONS_TO_STOP
        case Source.TAP:
            confirmed = trouble.like_taps >= LIKE_TAPS_TO_STOP
    if (verdict.stop and confirmed) or (verdict.kind is Kind.TRUNCATED and trouble.cuts >= CUTS_TO_END):
        return EndedBy.VERDICT
    if verdict.retry_after is not None and verdict.retry_after > time_left:
        return EndedBy.VERDICT if verdict.stop else EndedBy.LIMIT
    return None


class Situation(NamedTuple):
    """What the next step after a failed attempt depends on."""

    number: int  # of the attempt that failed
    attempts: int  # allowed in all
    time_left: float
    must_resume: bool  # a tool has run, and starting afresh would run it again
    can_resume: bool
    may_restart: bool  # after an overflow
    jitter: float  # from 0 to 1


class Next(NamedTuple):
    decision: Decision
    wait: float | None = None
    limited: bool = False  # only a limit stands in the way of another attempt


def after_failure(failure: Failure, situation: Situation) -> Next:
    if failure.stop:
        return Next(Decision.STOP)
    if failure.kind is Kind.CONTEXT_OVERFLOW and situation.may_restart:
        return Next(Decision.RESTART, 0)
    if not failure.retryable or (situation.must_resume and not situation.can_resume):
        return Next(Decision.GIVE_UP)
    if situation.number >= situation.attempts:
        return Next(Decision.GIVE_UP)
    wait = failure.retry_after
    if not wait:
        backoff = min(FIRST_BACKOFF * 2 ** min(situation.number - 1, 10), LONGEST_BACKOFF)
        wait = backoff * (1 + situation.jitter / 4)
    if wait >= situation.time_left:
        return Next(Decision.GIVE_UP, limited=True)
    return Next(Decision.RESUME if situation.must_resume else Decision.RETRY, wait)
