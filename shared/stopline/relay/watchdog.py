"""One timer for every open request. A timer for each read would cost more than parsing the frame."""

import asyncio
import math
from time import monotonic
from types import TracebackType

LONGEST_SWEEP_SECONDS = 1.0
SHORTEST_SWEEP_SECONDS = 0.05
PAUSE_SECONDS = 0.5  # a sweep that is this late shows that the process was not running


class Watch:
    """Like `asyncio.timeout`, but renewing it is a plain assignment.

    It expires `seconds` after `progress_at`, or `silence` after `heard_at`.
    """

    __slots__ = ("_timeout", "_watchdog", "heard_at", "progress_at", "seconds", "silence")

    def __init__(self, watchdog: "Watchdog", seconds: float, silence: float = math.inf) -> None:
        self.seconds, self.silence = seconds, silence
        self.progress_at = self.heard_at = monotonic()
        self._watchdog = watchdog
        self._timeout = asyncio.timeout(None)

    @property
    def deadline(self) -> float:
        return min(self.progress_at + self.seconds, self.heard_at + self.silence)

    @property
    def limit(self) -> float:
        """The one that runs out first."""
        return (
            self.seconds if self.progress_at + self.seconds <= self.heard_at + self.silence else self.silence
        )

    def renew(self) -> None:
        self.progress_at = self.heard_at = monotonic()

    def leave_out(self, seconds: float, now: float) -> None:
        """Leave out time in which we were not listening."""
        self.progress_at = min(self.progress_at + seconds, now)
        self.heard_at = min(self.heard_at + seconds, now)

    def expire(self) -> None:
        self._timeout.reschedule(0)

    @property
    def expired(self) -> bool:
        return self._timeout.expired()

    async def __aenter__(self) -> "Watch":
        await self._timeout.__aenter__()
        self._watchdog.add(self)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._watchdog.watches.discard(self)
        await self._timeout.__aexit__(kind, error, trace)


class Watchdog:
    def __init__(self) -> None:
        self.watches: set[Watch] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._set_at = 0.0
        self._due = math.inf

    def add(self, watch: Watch) -> None:
        self.watches.add(watch)
        if self._timer is None or watch.deadline < self._due:
            self._schedule(watch.deadline, monotonic())

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _schedule(self, deadline: float, now: float) -> None:
        self.close()
        delay = min(max(deadline - now, SHORTEST_SWEEP_SECONDS), LONGEST_SWEEP_SECONDS)
        self._set_at, self._due = now, now + delay
        self._timer = asyncio.get_running_loop().call_later(delay, self._sweep)

    def _sweep(self) -> None:
        self._timer = None
        now, earliest = monotonic(), math.inf
        # After SIGSTOP or a frozen machine, timers fire before the bytes that came meanwhile are read.
        paused = now - self._due > PAUSE_SECONDS
        for watch in list(self.watches):
            if paused:
                watch.leave_out(now - self._set_at, now)
            if (deadline := watch.deadline) <= now and not paused:
                self.watches.discard(watch)
                watch.expire()
            elif deadline < earliest:
                earliest = deadline
        if self.watches:
            self._schedule(earliest, now)
