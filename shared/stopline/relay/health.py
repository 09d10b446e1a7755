"""What the relay remembers of failures, and what it therefore skips. Pure: the time is passed in."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from stopline.verdict import Kind, Verdict

FAILURES_IN_A_ROW = 3  # of requests: one request's retries count once
FIRST_SKIP_SECONDS = 5.0
LONGEST_SKIP_SECONDS = 30.0
LONGEST_CHEAP_SKIP_SECONDS = 10.0  # where a probe fails quickly, its caller hardly notices
QUICK_SECONDS = 1.0
SLOW_SECONDS = 5.0  # an error that takes this long to come costs its caller as a hang does
LONGEST_ANNOUNCED_SECONDS = 300.0  # credit may be added, or a limit raised, long before the announced reset
MEMORY_SECONDS = 600.0
MAX_STREAKS = 2000  # for each upstream, since callers choose the models, keys and paths
MAX_SENDERS = 2

BUDGET = 50.0
BUDGET_PER_SECOND = 1.0
BUDGET_PER_SUCCESS = 0.2

_KEY_KINDS = (Kind.AUTH, Kind.QUOTA, Kind.RATE_LIMIT, Kind.MODEL_NOT_FOUND)


class Availability(StrEnum):
    IN_USE = "in_use"
    SKIPPED = "skipped"
    PROBING = "probing"
    IDLE = "idle"


class Symptom(Enum):
    """How a try failed, where that matters beyond its verdict."""

    ERROR = auto()
    UNREACHABLE = auto()
    SILENT = auto()  # no content came in time, or the caller gave up
    CUT = auto()  # after content


class Use(NamedTuple):
    """One way of using an upstream. With some fields left as None, it stands for all that share the rest."""

    key: str | None = None  # a stored key's name, or "" for the caller's own
    account: int | None = None  # a hash of the key, and of the headers that choose its account or features
    endpoint: str | None = None  # a wire's name, or another path: a key may be good for only some
    model: str | None = None
    path: str | None = None

    def scopes(self) -> tuple["Use", ...]:
        key, account, endpoint, model, _ = self
        return (
            Use(),
            Use(None, None, endpoint, model),
            Use(key, account, endpoint),
            self._replace(path=None),
            self,
        )


@dataclass(slots=True, eq=False)
class FailureStreak:
    """The failures of one scope since its last success."""

    since: float
    last_at: float
    verdict: Verdict
    failures: int = 0
    everyone: bool = False  # else it binds only `senders`, whose own requests may have caused it
    personal: bool = False  # the scope is one caller's own key or headers
    senders: set[int] = field(default_factory=set)
    skipped_at: float | None = None
    until: float = 0.0
    skip_seconds: float = FIRST_SKIP_SECONDS
    probing: bool = False
    awaited: bool = False  # a probe in the background is being waited for in full
    cuts: bool = False
    silent_at: float | None = None

    def hangs(self, now: float) -> bool:
        return self.silent_at is not None and now - self.silent_at < MEMORY_SECONDS

    def availability(self, now: float) -> Availability:
        if self.skipped_at is None:
            return Availability.IN_USE
        if self.probing:
            return Availability.PROBING
        # Once nobody has come to probe it for as long as a skip can last, nothing is known.
        return Availability.SKIPPED if now < self.until + LONGEST_SKIP_SECONDS else Availability.IDLE


def scope_of(use: Use, verdict: Verdict, status: int | None, symptom: Symptom) -> Use | None:
    """The widest scope that a failure is sure to speak for. None if it speaks only of its request."""
    whole_upstream, of_model, of_key, of_key_and_model, of_path = use.scopes()
    if symptom is Symptom.UNREACHABLE:
        return whole_upstream
    if verdict.kind in _KEY_KINDS:
        if status in (403, 404):  # a path or query can name a project, a deployment or a version
            return of_path
        return of_key if verdict.kind is Kind.AUTH else of_key_and_model
    if verdict.retryable or not 400 <= (status or 0) < 500:
        return of_model
    return None


class UpstreamHealth:
    """A `sender` is a hash of who sent a request, and `started` is when its try began."""

    def __init__(self) -> None:
        self.streaks: dict[Use, FailureStreak] = {}
        self.recovered = False  # the journal may end on a failure from before a restart
        self._budget = BUDGET
        self._refilled_at = 0.0

    def binding(self, use: Use, sender: int, now: float) -> Iterator[FailureStreak]:
        """The streaks that have made this use skipped, whether or not a probe is due."""
        for scope in use.scopes():
            if (streak := self._current(scope, now)) and streak.skipped_at is not None:  # noqa: SIM102
                if streak.everyone or sender in streak.senders:
                    yield streak

    def skips(self, use: Use, sender: int, now: float) -> FailureStreak | None:
        """The reason to try the next choice first. With none, the request may go, if only as a probe."""
        return next((it for it in self.binding(use, sender, now) if it.probing or now < it.until), None)

    def due(self, use: Use, sender: int, now: float) -> list[FailureStreak]:
        """The streaks that a try would probe."""
        return [it for it in self.binding(use, sender, now) if not it.probing and now >= it.until]

    def start_probe(self, use: Use, sender: int, now: float) -> list[FailureStreak]:
        """What this try probes, if anything. Other requests skip it until `end_probe`."""
        due = self.due(use, sender, now)
        for streak in due:
            streak.probing = True
        return due

    @staticmethod
    def end_probe(probed: list[FailureStreak]) -> None:
        while probed:
            probed.pop().probing = False

    def note_failure(
        self,
        scope: Use,
        verdict: Verdict,
        symptom: Symptom,
        sender: int,
        *,
        again: bool,
        started: float,
        now: float,
    ) -> FailureStreak:
        """`again`: the same request has already failed in this scope."""
        streak = self._current(scope, now) or FailureStreak(now, now, verdict)
        self.streaks.pop(scope, None)
        if len(self.streaks) >= MAX_STREAKS:
            del self.streaks[next(iter(self.streaks))]
        self.streaks[scope] = streak
        streak.last_at, streak.verdict = now, verdict
        streak.failures += not again
        streak.cuts |= symptom is Symptom.CUT
        if symptom is Symptom.SILENT or (symptom is not Symptom.CUT and now - started >= SLOW_SECONDS):
            streak.silent_at = now
        if len(streak.senders) < MAX_SENDERS:
            streak.senders.add(sender)
        # One request can make a model crash or hang, but it cannot overload it or refuse a connection.
        beyond_a_request = scope.key is not None or scope.model is None or verdict.kind is Kind.OVERLOADED
        streak.everyone |= beyond_a_request or bool(verdict.retry_after) or len(streak.senders) == MAX_SENDERS

        firm = verdict.evidence.firm and not verdict.retryable and verdict.kind in _KEY_KINDS
        if verdict.retry_after:
            streak.until = max(streak.until, now + min(verdict.retry_after, LONGEST_ANNOUNCED_SECONDS))
        elif not (firm or streak.failures >= FAILURES_IN_A_ROW):
            return streak
        elif now >= streak.until:  # tries that were already under way say nothing new
            cheap = now - started < QUICK_SECONDS and not streak.cuts
            streak.until = now + min(streak.skip_seconds, LONGEST_CHEAP_SKIP_SECONDS if cheap else math.inf)
            streak.skip_seconds = min(2 * streak.skip_seconds, LONGEST_SKIP_SECONDS)
        if streak.skipped_at is None:
            streak.skipped_at = now
        return streak

    def note_success(self, use: Use, started: float) -> None:
        """A long stream that began before an outage does not show that the outage is over."""
        for scope in use.scopes():
            if (streak := self.streaks.get(scope)) and started >= (streak.skipped_at or 0):
                del self.streaks[scope]

    def forget_keys(self, names: Collection[str]) -> None:
        self.streaks = {scope: streak for scope, streak in self.streaks.items() if scope.key not in names}

    def spend_retry(self, now: float) -> bool:
        """In an outage the budget runs dry, and each request then costs the upstream one try."""
        self._budget = min(BUDGET, self._budget + (now - self._refilled_at) * BUDGET_PER_SECOND)
        self._refilled_at = now
        if self._budget < 1:
            return False
        self._budget -= 1
        return True

    def repay(self, retries: int) -> None:
        """For a success. Retries that helped were no storm, so they are paid back."""
        if self._budget < BUDGET:
            self._budget = min(BUDGET, self._budget + BUDGET_PER_SUCCESS + retries)

    def _current(self, scope: Use, now: float) -> FailureStreak | None:
        streak = self.streaks.get(scope)
        if streak and not streak.probing and now > max(streak.last_at, streak.until) + MEMORY_SECONDS:
            del self.streaks[scope]
            return None
        return streak
