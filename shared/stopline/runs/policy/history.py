"""How the provider has treated a run so far. Times are passed in, as seconds on any steady clock."""

from dataclasses import dataclass
from typing import NamedTuple

from stopline.runs.record import Failure
from stopline.verdict import Kind

SHORTEST_DOUBT = 5.0
LONGEST_DOUBT = 120.0
LONG_GAP = 120.0  # between two failures: longer than any agent's own backoff


@dataclass(slots=True)
class Streak:
    """The failures on one key and model since the last completed response."""

    since: float
    attempts: int = 0  # that have ended in it
    stalls: int = 0
    doubt_until: float | None = None
    resumed_at: float | None = None  # the last time since the doubt began
    slow_start: bool = False  # the doubt ran out between that resume and its first failure


class Burst(NamedTuple):
    """The latest failures: those since a long gap, or since a fallback was first tried."""

    since: float
    after: float  # for how long the provider had been failing before that gap


class History:
    def __init__(self) -> None:
        self.proven = False  # the present key and model have given the root session a response
        self.first_response_at: float | None = None  # on any of them
        self.failing_since: float | None = None  # across fallbacks
        self.failed_attempts = 0  # in a row, across fallbacks
        self.billed_attempts = 0  # of those, the last ones in a row that were cut or empty
        self.fruitless_attempts = 0  # got a response and then failed, with no work finished between them
        self.streak: Streak | None = None
        self.burst: Burst | None = None
        self.last_failure: Failure | None = None  # of an attempt, if no response has come since
        self._failed_at: float | None = None

    def prove(self, now: float) -> None:
        self.proven = True
        if self.first_response_at is None:
            self.first_response_at = now

    def recover(self) -> None:
        """A response was completed, so whatever went wrong before has passed."""
        self.failing_since = self.streak = self.burst = self.last_failure = self._failed_at = None
        self.failed_attempts = self.billed_attempts = 0

    def fail(self, now: float, *, looks_final: bool = False) -> Streak:
        if self.failing_since is None:
            self.failing_since = now
        if self._failed_at is None:
            self.burst = Burst(now, 0)
        elif now - self._failed_at >= LONG_GAP:
            self.burst = Burst(now, self._failed_at - self.failing_since)
        streak = self.streak = self.streak or Streak(now)
        if streak.resumed_at is not None and streak.doubt_until is not None:
            streak.slow_start |= (self._failed_at or 0) <= streak.resumed_at < streak.doubt_until <= now
        self._failed_at = now
        if looks_final and streak.doubt_until is None and self.first_response_at is not None:
            worked = self.failing_since - self.first_response_at
            streak.doubt_until = now + min(max(worked, SHORTEST_DOUBT), LONGEST_DOUBT)
        return streak

    def end_attempt(
        self, now: float, failure: Failure | None, *, stalled: bool, looks_final: bool = False
    ) -> None:
        streak, self.last_failure = self.fail(now, looks_final=looks_final), failure
        if not looks_final:  # what was doubted did not last, so the next such error is doubted anew
            streak.doubt_until, streak.resumed_at, streak.slow_start = None, None, False
        billed = failure and failure.kind in (Kind.TRUNCATED, Kind.EMPTY)
        streak.attempts += 1
        streak.stalls += stalled
        self.failed_attempts += 1
        self.billed_attempts = self.billed_attempts + 1 if billed else 0

    def begin_attempt(self, now: float) -> None:
        if self.streak and self.streak.doubt_until is not None:
            self.streak.resumed_at, self.streak.slow_start = now, False

    def change_choice(self, streak: Streak | None, *, proven: bool, untried: bool) -> None:
        self.proven, self.streak = proven, streak
        if untried:
            self._failed_at, self.fruitless_attempts = None, 0
