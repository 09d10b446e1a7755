"""How the provider has treated a run so far. Times are passed in, as seconds on any steady clock."""

from dataclasses import dataclass

SHORTEST_DOUBT = 5.0
LONGEST_DOUBT = 120.0


@dataclass(slots=True)
class Streak:
    """The failures on one key and model since the last completed response."""

    since: float
    attempts: int = 0  # that have ended in it
    stalls: int = 0
    doubt_until: float | None = None
    resumed_in_doubt: bool = False


class History:
    def __init__(self) -> None:
        self.proven = False  # the present key and model have given the root session a response
        self.first_response_at: float | None = None  # on any of them
        self.failing_since: float | None = None  # across fallbacks
        self.failed_attempts = 0  # in a row, across fallbacks
        self.billed_attempts = 0  # of those, the last ones in a row that were cut or empty
        self.streak: Streak | None = None

    def prove(self, now: float) -> None:
        self.proven = True
        if self.first_response_at is None:
            self.first_response_at = now

    def recover(self) -> None:
        """A response was completed, so whatever went wrong before has passed."""
        self.failing_since = self.streak = None
        self.failed_attempts = self.billed_attempts = 0

    def fail(self, now: float, *, looks_final: bool = False) -> Streak:
        if self.failing_since is None:
            self.failing_since = now
        streak = self.streak = self.streak or Streak(now)
        if looks_final and streak.doubt_until is None and self.first_response_at is not None:
            worked = self.failing_since - self.first_response_at
            streak.doubt_until = now + min(max(worked, SHORTEST_DOUBT), LONGEST_DOUBT)
        return streak

    def end_attempt(self, now: float, *, billed: bool, stalled: bool) -> None:
        streak = self.fail(now)
        streak.attempts += 1
        streak.stalls += stalled
        self.failed_attempts += 1
        self.billed_attempts = self.billed_attempts + 1 if billed else 0

    def begin_attempt(self) -> None:
        if self.streak and self.streak.doubt_until is not None:
            self.streak.resumed_in_doubt = True

    def change_choice(self, proven: bool) -> None:
        self.proven, self.streak = proven, None
