"""The policy during an attempt: whether a report of a failure ends it, or the agent is left to recover."""

import math
from typing import NamedTuple

from stopline.runs.failures import provider_failure
from stopline.runs.observations import Source
from stopline.runs.policy.next_attempt import LONGEST_OWN_BACKOFF, doubts
from stopline.runs.policy.situation import FALLBACK_AFTER, Situation
from stopline.runs.policy.trouble import JudgedReport, Trouble, is_rejection
from stopline.runs.record import Failure
from stopline.verdict import Kind

CUTS_TO_END = 3
CUTS_TO_END_FOR_GOOD = 10  # where no other attempt could follow
REJECTIONS_TO_STOP = 2  # agents refresh their token after the first
TAPPED_FAILURES_TO_STOP = 3  # agents shrug off failed side requests, and switch models
BRIEF_WAIT = 5.0
LONG_WAIT = 300.0  # no agent is kept running through this


class Reaction(NamedTuple):
    ends_attempt: bool = False
    wake_in: float = math.inf  # the agent sleeps past this time, at which its attempt is to end


def dooms(report: JudgedReport, trouble: Trouble, cuts: int = CUTS_TO_END) -> bool:
    """Whether the reports alone show that a session will get nowhere."""
    verdict = report.verdict
    match report.source:
        case Source.WARNING:
            return False
        case Source.ERROR:
            return verdict.stop
        case Source.RETRY_NOTICE:
            confirmed = not is_rejection(report) or trouble.rejections >= REJECTIONS_TO_STOP
        case Source.TAP:
            confirmed = keeps_failing_on_the_wire(report, trouble)
    return (verdict.stop and confirmed) or (verdict.kind is Kind.TRUNCATED and trouble.cuts >= cuts)


def keeps_failing_on_the_wire(report: JudgedReport, trouble: Trouble) -> bool:
    return report.source is Source.TAP and trouble.tapped_in_a_row >= TAPPED_FAILURES_TO_STOP


def waits_too_long(report: JudgedReport, situation: Situation) -> bool:
    wait = report.verdict.retry_after or 0
    if not wait or report.source not in (Source.RETRY_NOTICE, Source.TAP):
        return False
    if situation.patient and wait <= min(LONGEST_OWN_BACKOFF, situation.patience, situation.time_remaining):
        return False  # perhaps the agent's own backoff, which says nothing about the provider
    return wait > min(situation.time_remaining, situation.rest_of(situation.longest_wait))


def aborts_descendant(report: JudgedReport, trouble: Trouble, situation: Situation) -> bool:
    """Whether a subagent goes on retrying in vain, and can be stopped alone."""
    hopeless = dooms(report, trouble) or waits_too_long(report, situation)
    return hopeless and report.source is Source.RETRY_NOTICE and situation.traits.stoppable_descendants


def react(report: JudgedReport, trouble: Trouble, situation: Situation) -> Reaction:
    """To a report of the root session."""
    failure, proven = provider_failure(report.verdict), situation.history.proven
    last_chance = proven and not situation.can_go_on
    doomed = dooms(report, trouble, CUTS_TO_END_FOR_GOOD if last_chance else CUTS_TO_END)
    doubted = doubts(failure, situation) and not report.final
    if doomed and not (proven and _gets_another_try(report, trouble, situation, doubted)):
        return Reaction(ends_attempt=True)
    if waits_too_long(report, situation):
        return Reaction(ends_attempt=True)
    if report.source is Source.ERROR and doomed:  # it should exit now, but a script around it may not
        return Reaction(wake_in=situation.doubt_remaining(failure))
    if report.source is not Source.RETRY_NOTICE:
        return Reaction()
    return _while_it_retries(failure, situation, doubted and failure.stop)


def _gets_another_try(report: JudgedReport, trouble: Trouble, situation: Situation, doubted: bool) -> bool:
    if report.final or not report.verdict.stop:
        return False
    if doubted:
        return situation.doubt_remaining(provider_failure(report.verdict)) > 0
    # A spent quota is believed, but an agent that is about to ask again might have finished alone.
    at_once = (report.verdict.retry_after or 0) <= BRIEF_WAIT
    return report.source is Source.RETRY_NOTICE and at_once and trouble.stop_notices == 1


def _while_it_retries(failure: Failure, situation: Situation, doubted: bool) -> Reaction:
    """A timer ends the attempt only while the agent sleeps: at other times a response may be under way."""
    wait, limits = failure.retry_after or 0, situation.limits
    counts = limits.patience or (situation.history.proven and not limits.inactivity)
    patience_remaining = situation.patience_remaining if counts else situation.rest_of(situation.longest_wait)
    if patience_remaining <= 0:
        return Reaction(ends_attempt=True)
    times = []
    if situation.untried_fallback(failure):
        if wait > FALLBACK_AFTER or situation.until_fallback <= 0:
            return Reaction(ends_attempt=True)
        times.append(situation.until_fallback)
    if situation.can_go_on and situation.patient:
        if wait >= LONG_WAIT:
            return Reaction(ends_attempt=True)
        if wait <= LONGEST_OWN_BACKOFF:
            times.append(patience_remaining)
        if doubted:
            times.append(situation.doubt_remaining(failure) or math.inf)
    wake_in = min((time for time in times if time < wait), default=math.inf)
    if limits.patience and not wait:  # it may hang without another word
        wake_in = patience_remaining
    return Reaction(wake_in=wake_in)
