"""The policy after a failed attempt, for both surfaces: go on, fall back, or end the run and say why."""

import math
from collections.abc import Callable
from typing import NamedTuple

from stopline.durations import format_duration
from stopline.runs.limits import DEFAULT_ATTEMPTS
from stopline.runs.policy.fallbacks import Fallbacks
from stopline.runs.policy.situation import FALLBACK_AFTER, Situation
from stopline.runs.record import Choice, Decision, Failure, Reason
from stopline.verdict import Kind, Label

FIRST_BACKOFF = 2.0
LONGEST_BACKOFF = 60.0
LONGEST_PATIENT_BACKOFF = 20.0
BILLED_ATTEMPTS = 10
QUOTA_RETRY = 300.0
LONGEST_OWN_BACKOFF = 60.0  # an agent that names a longer wait repeats what the provider asked for
_NEVER_PASSES = (Kind.CONTEXT_OVERFLOW, Kind.CONTENT_FILTER)
_CAN_RESET = (Kind.QUOTA, Kind.RATE_LIMIT, Kind.OVERLOADED, Kind.SERVER_ERROR)

NO_SESSION = "It was not tried again, because a tool may have run and its session cannot be resumed."
UNSEEN_TOOLS = "It was not tried again, because its tools cannot be seen; --attempts 3 allows that."


class Next(NamedTuple):
    decision: Decision
    wait: float | None = None  # set when another attempt follows
    reason: Reason | None = None
    choice: Choice | None = None  # what to fall back to
    wait_if_alone: float | None = None  # what `wait` would have been without any fallback
    limit: str = ""  # the limit that alone stands in the way of another attempt
    why_not: str = ""  # why none follows, and the option that would allow one


def announced_wait(failure: Failure) -> float | None:
    wait = failure.retry_after
    if not wait or not (failure.retryable or failure.kind in _CAN_RESET):
        return None
    return None if failure.stop and wait < LONGEST_OWN_BACKOFF else wait


def looks_final(failure: Failure) -> bool:
    """The rule sees no hope in it, and yet providers do send such errors for a while and then recover."""
    certain = failure.kind in _NEVER_PASSES or (failure.kind is Kind.QUOTA and failure.stop)
    return not (failure.kind is None or failure.retryable or certain or announced_wait(failure))


def doubts(failure: Failure, situation: Situation) -> bool:
    return situation.history.proven and looks_final(failure)


def after_failure(failure: Failure, situation: Situation, *, final: bool = False) -> Next:
    """After a provider's failure. `final`: the agent itself says that it will not pass."""
    return _or_fall_back(lambda given: _on_the_same_choice(failure, given, final), failure, situation)


def after_stall(failure: Failure, situation: Situation, *, again: bool) -> Next:
    """A silence may be the provider's doing, so it is the one runaway that a fallback can mend."""
    return _or_fall_back(lambda given: after_runaway(Reason.STALL, given, again=again), failure, situation)


def after_runaway(reason: Reason, situation: Situation, *, again: bool) -> Next:
    """After a stall, a loop, a hung tool, a cut answer or a failed check. `again`: once too often."""
    if again:
        return Next(Decision.GIVE_UP, why_not="A resume did not mend it.")
    if reason is Reason.STALL:
        return go_on(0, reason, situation)
    if not situation.has_session:
        return Next(
            Decision.GIVE_UP, why_not="It was not tried again, because its session cannot be resumed."
        )
    return go_on(0, reason, situation._replace(has_work=True))


def _on_the_same_choice(failure: Failure, situation: Situation, final: bool) -> Next:
    streak = situation.history.streak
    assert streak is not None
    end = Decision.STOP if failure.stop else Decision.GIVE_UP
    if doubts(failure, situation) and not final:
        doubt_remaining = situation.doubt_remaining(failure)
        one_more = streak.resumed_at is None or (
            streak.slow_start and not situation.untried_fallback(failure)
        )
        if doubt_remaining or one_more:
            wait = min(_patient_backoff(situation), doubt_remaining)
            following = go_on(wait, Reason.DOUBT, situation)
            return following if following.reason else following._replace(decision=end, limit="")
    if (wait_for := wait_until_it_could_pass(failure, situation)) is None:
        return Next(end, why_not=_why_hopeless(failure, situation))
    announced = announced_wait(failure)
    too_long = (announced or 0) > min(situation.time_remaining, situation.longest_wait)  # the better reason
    if not too_long and (why_not := _out_of_attempts(failure, situation)):
        return Next(end, why_not=why_not)
    if announced or not failure.retryable:
        return _wait_out(wait_for, failure, situation)
    if not situation.patient:
        return go_on(wait_for, Reason.FAILURE, situation)
    if situation.patience_remaining <= 0:
        return _out_of_patience(None, situation)
    return go_on(min(wait_for, situation.patience_remaining), Reason.FAILURE, situation)


def wait_until_it_could_pass(failure: Failure, situation: Situation) -> float | None:
    if failure.kind is None or not (failure.retryable or situation.patient):
        return None
    if wait := announced_wait(failure):
        return max(wait, _backoff_that_fits(situation))
    if not failure.retryable:
        return QUOTA_RETRY if failure.kind is Kind.QUOTA and situation.limits.patience else None
    if situation.patient:
        return _patient_backoff(situation)
    attempts = situation.history.streak.attempts if situation.history.streak else 1
    return _doubled(FIRST_BACKOFF, attempts, LONGEST_BACKOFF) * (1 + situation.jitter / 4)


def _patient_backoff(situation: Situation) -> float:
    backoff = _doubled(FIRST_BACKOFF / 2, situation.history.failed_attempts, LONGEST_PATIENT_BACKOFF)
    return backoff * (1 - situation.jitter / 2)


def _backoff_that_fits(situation: Situation) -> float:
    """A provider that asks for one second, over and over, is not asked every second."""
    backoff = _patient_backoff(situation) if situation.patient else 0
    return backoff if backoff < min(situation.time_remaining, situation.patience_remaining) else 0


def _doubled(first: float, attempts: int, longest: float) -> float:
    return min(first * 2.0 ** min(attempts - 1, 20), longest)


def _out_of_attempts(failure: Failure, situation: Situation) -> str:
    history, limits, fallbacks = situation.history, situation.limits, situation.fallbacks
    if history.billed_attempts >= BILLED_ATTEMPTS and not limits.attempts:
        return "Ten attempts in a row were cut or empty, and each is billed; --fallback-model may help."
    if history.proven or (limits.patience and not fallbacks.given):
        return ""
    if limits.attempts and not situation.untried_fallback(failure):
        return ""
    if not history.streak or history.streak.attempts < DEFAULT_ATTEMPTS:
        return ""
    if situation.patient:  # so this is a fallback's third
        return f"No fallback could mend it. {_out_of_patience(None, situation).why_not}"
    return "The provider never answered, so it got three attempts; --patience 15m would wait for it."


def _wait_out(wait: float, failure: Failure, situation: Situation) -> Next:
    mere_backoff = situation.patient and wait <= LONGEST_OWN_BACKOFF
    longest = situation.longest_wait if failure.retryable and not mere_backoff else situation.patience
    if wait < situation.time_remaining and wait > situation.rest_of(longest):
        following = _out_of_patience(wait, situation)
    else:
        following = go_on(wait, Reason.ANNOUNCED_WAIT, situation)
    return (
        following._replace(decision=Decision.STOP, limit="")
        if failure.stop and not following.reason
        else following
    )


def _out_of_patience(wait: float | None, situation: Situation) -> Next:
    needed = _rounded_up(situation.failing_for + wait if wait else situation.patience * 2)
    why_not = f"--patience {needed} would wait for it." if wait else f"--patience {needed} would wait longer."
    return Next(Decision.GIVE_UP, limit=situation.patience_in_words, why_not=why_not)


def go_on(wait: float, reason: Reason, situation: Situation) -> Next:
    if not situation.safe_to_repeat:
        return Next(Decision.GIVE_UP, why_not=NO_SESSION if situation.traits.shows_tools else UNSEEN_TOOLS)
    if situation.attempts_spent:
        return Next(Decision.GIVE_UP, why_not=f"--attempts {situation.limits.attempts} allowed no more.")
    if situation.gets_nowhere:
        count = situation.history.fruitless_attempts
        why_not = f"{count} attempts got a response and finished nothing; --attempts {count * 2} allows more."
        return Next(Decision.GIVE_UP, why_not=why_not)
    if wait >= situation.time_remaining:
        why_not = f"Another attempt would have passed {situation.nearest_limit}."
        return Next(Decision.GIVE_UP, limit=situation.nearest_limit, why_not=why_not)
    return Next(
        Decision.RESUME if situation.has_session and situation.has_work else Decision.RETRY, wait, reason
    )


def _or_fall_back(stay: Callable[[Situation], Next], failure: Failure, situation: Situation) -> Next:
    """A fallback is better than giving up, than sleeping, and than failing for long."""
    staying = stay(situation)
    if not situation.fallbacks.given or situation.attempts_spent or situation.time_remaining <= 0:
        return staying
    wait = math.inf if staying.wait is None else staying.wait
    if wait < situation.until_fallback or staying.reason is Reason.DOUBT:
        return staying
    soonest = 0 if wait > FALLBACK_AFTER else max(situation.until_fallback, 0)
    untried = situation.untried_fallback(failure)
    choice, later = (untried, 0.0) if untried else _first_that_could_pass(staying, failure, situation)
    if not untried and later >= min(wait, situation.time_remaining):
        return staying
    alone = stay(situation._replace(fallbacks=Fallbacks()))
    return Next(Decision.FALL_BACK, max(later, soonest), Reason.FALLBACK, choice, alone.wait)


def _first_that_could_pass(
    staying: Next, failure: Failure, situation: Situation
) -> tuple[Choice | None, float]:
    """Once every choice has failed: the one to return to, and the wait until then."""
    if failure.kind is Kind.CONTENT_FILTER:
        return None, math.inf
    wasteful = situation.history.billed_attempts >= BILLED_ATTEMPTS or situation.gets_nowhere
    patience = situation.patience_remaining if situation.patient and not wasteful else 0
    options = [situation.fallbacks.could_pass(situation.now, patience, same_agent=situation.safe_to_repeat)]
    if staying.wait is None and situation.safe_to_repeat:  # it has had its three attempts, and may have more
        own_wait = wait_until_it_could_pass(failure, situation)
        if own_wait is not None and own_wait < patience:
            options.append((situation.fallbacks.current, own_wait))
    return min(filter(None, options), key=lambda option: option[1], default=(None, math.inf))


def _why_hopeless(failure: Failure, situation: Situation) -> str:
    if wait := announced_wait(failure):
        return f"--patience {_rounded_up(wait)} would wait for it."
    if situation.fallbacks.given or failure.label == Label.AGENT_NOT_STARTED:
        return "No fallback could mend it." if situation.fallbacks.given else ""
    by_kind: dict[Kind | str | None, str] = {
        Kind.AUTH: "--fallback-env would go on with a second key",
        Kind.QUOTA: "--fallback-env would go on with a second key, and --patience would wait for credit",
        Kind.MODEL_NOT_FOUND: "--fallback-model would go on with another model",
        Kind.CONTEXT_OVERFLOW: "--fallback-model would go on with a larger model",
    }
    why = "It outlasted a resume" if doubts(failure, situation) else "A retry would fail in the same way"
    if failure.kind is Kind.UNKNOWN and not situation.history.proven:
        why = "It was not tried again, because nothing shows that it can pass"
    return f"{why}; {option}." if (option := by_kind.get(failure.kind)) else f"{why}."


def _rounded_up(seconds: float) -> str:
    unit = 3600 if seconds >= 3000 else 300
    return format_duration(math.ceil((seconds + 60) / unit) * unit)
