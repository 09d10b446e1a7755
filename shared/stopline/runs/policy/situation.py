"""Everything that the policy goes by, and the times that follow from it."""

import math
from typing import NamedTuple

from stopline.durations import format_duration
from stopline.runs.limits import DEFAULT_ATTEMPTS, DEFAULT_PATIENCE, Limits
from stopline.runs.policy.fallbacks import Fallbacks
from stopline.runs.policy.history import History
from stopline.runs.record import Choice, Failure
from stopline.runs.seam import Traits

FALLBACK_AFTER = 30.0  # seconds of failures
SHORTEST_PATIENCE = 30.0  # with the failures after a long gap, or on a new fallback
FRUITLESS_RESUMES = 10


class Situation(NamedTuple):
    now: float
    limits: Limits
    traits: Traits
    history: History
    fallbacks: Fallbacks
    number: int  # of the present attempt
    time_remaining: float  # until the deadline or the inactivity limit
    nearest_limit: str  # which of the two, in words
    tools_ran: bool  # under the present agent, so starting it afresh would run them again
    has_work: bool  # its session holds something that is worth keeping
    has_session: bool
    jitter: float = 0  # from 0 to 1

    @property
    def attempts_spent(self) -> bool:
        return self.number >= (self.limits.attempts or math.inf)

    @property
    def safe_to_repeat(self) -> bool:
        """Whether this agent can have another attempt without running a tool twice."""
        if not self.traits.shows_tools:
            return self.limits.attempts is not None  # the user says that it is
        return self.has_session or not self.tools_ran

    @property
    def gets_nowhere(self) -> bool:
        """Each response renews the patience, so attempts that fail right after one would never end."""
        most = FRUITLESS_RESUMES if self.has_session else DEFAULT_ATTEMPTS
        return self.history.fruitless_attempts >= most and not self.limits.attempts

    @property
    def can_go_on(self) -> bool:
        return self.safe_to_repeat and not self.attempts_spent

    @property
    def patient(self) -> bool:
        return self.limits.patience is not None or self.history.first_response_at is not None

    @property
    def patience(self) -> float:
        return self.limits.patience or DEFAULT_PATIENCE

    @property
    def failing_for(self) -> float:
        since = self.history.failing_since
        return 0 if since is None else self.now - since

    @property
    def patience_remaining(self) -> float:
        return self.rest_of(self.patience)

    def rest_of(self, allowed: float) -> float:
        """A long wait or a slow response may have used it all up, and one more failure is no outage yet."""
        rest, burst = allowed - self.failing_for, self.history.burst
        if not burst or burst.after >= allowed:
            return rest
        return max(rest, min(SHORTEST_PATIENCE, allowed) - (self.now - burst.since))

    @property
    def longest_wait(self) -> float:
        """For announced waits. The default patience allows as much as the agent may be silent."""
        if self.limits.patience:
            return self.limits.patience
        return (
            math.inf if self.limits.inactivity else max(DEFAULT_PATIENCE, self.traits.inactivity or math.inf)
        )

    @property
    def patience_in_words(self) -> str:
        return f"the patience of {format_duration(self.patience)}"

    @property
    def until_fallback(self) -> float:
        streak = self.history.streak
        return FALLBACK_AFTER - (self.now - streak.since if streak else 0)

    def untried_fallback(self, failure: Failure) -> Choice | None:
        return (
            None if self.attempts_spent else self.fallbacks.untried(failure, same_agent=self.safe_to_repeat)
        )

    def doubt_remaining(self, failure: Failure) -> float:
        """With a fallback at hand, doubt is one resume and takes no time."""
        streak = self.history.streak
        if not streak or streak.doubt_until is None or self.untried_fallback(failure):
            return 0
        return max(streak.doubt_until - self.now, 0)
