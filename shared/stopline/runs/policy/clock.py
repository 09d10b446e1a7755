"""When a run's time is up. Times are passed in, as seconds on any steady clock."""

import math

from stopline.durations import format_duration


class Clock:
    """Tracks the deadline and the time without progress, which run across attempts, and stalls."""

    def __init__(self, deadline: float, inactivity: float, now: float, spent: float = 0) -> None:
        self.inactivity = inactivity
        self._deadline = deadline
        self.started_at = now - spent
        self._deadline_at = self.started_at + deadline
        self._progress_at = now
        self.silent_since = now  # for stalls
        self._before_setbacks: float | None = None
        self.resting = False  # a tool runs or the agent waits, so silence means nothing

    def progress(self, now: float) -> None:
        """Output arrived. It stops counting if its step proves to be one more in a row that fail."""
        self._progress_at = self.silent_since = now

    def milestone(self, now: float) -> None:
        """A step or a tool came to its end, which no later failure takes back."""
        self._progress_at = self.silent_since = now
        self._before_setbacks = None

    def setback(self) -> None:
        """A step was cut or is being retried.

        The first setback costs nothing, or one hiccup after a long answer would end a healthy run.
        """
        if self._before_setbacks is None:
            self._before_setbacks = self._progress_at
        self._progress_at = self._before_setbacks

    @property
    def limit_at(self) -> float:
        return min(self._deadline_at, math.inf if self.resting else self._progress_at + self.inactivity)

    @property
    def limit(self) -> str:
        """The limit that falls first, in words."""
        if self.limit_at == self._deadline_at:
            return f"the deadline of {format_duration(self._deadline)}"
        return f"the inactivity limit of {format_duration(self.inactivity)}"
