"""Rebuilds the facts of a run from its record, when another process goes on with it."""

from functools import reduce

from stopline.runs.policy.facts import RunFacts
from stopline.runs.policy.fallbacks import OWN
from stopline.runs.record import Reason, Record
from stopline.runs.usage import plus


def restore(run: RunFacts, record: Record, now: float) -> None:
    ended = [attempt for attempt in record.attempts if attempt.ended_at]
    reasons = [attempt.next_reason for attempt in ended]
    run.number, run.free_attempts = len(ended), reasons.count(Reason.INTERRUPTED)
    run.failed_checks, run.restarted = reasons.count(Reason.VERIFY), Reason.OVERFLOW in reasons
    run.used_before = reduce(plus, (attempt.usage for attempt in ended), run.used_before)
    for attempt in record.attempts:
        choice = attempt.changed or OWN
        run.fallbacks.current = choice if run.fallbacks.offers(choice) else OWN
        work = run.works[choice.agent]
        work.session = attempt.session or work.session
        if record.tools_ran:
            work.tools.assume_ran()
    if record.tools_ran and record.attempts and run.traits.shows_tools:
        run.history.prove(now)
