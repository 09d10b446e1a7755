"""One timer for every open request. A timer for each read would cost more than parsing the frame."""

import asyncio
from time import monotonic
from types import TracebackType

SWEEP_SECONDS = 1.0


class Watch:
    """Like `asyncio.timeout`, but moving `deadline` is a plain assignment."""

    __slots__ = ("_timeout", "_watchdog", "deadline", "seconds")

    def __init__(self, watchdog: "Watchdog", seconds: float) -> None:
        self.seconds = seconds
        self.deadline = monotonic() + seconds
        self._watchdog = watchdog
        self._timeout = asyncio.timeout(None)

    def renew(self) -> None:
        self.deadline = monotonic() + self.seconds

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
        self._watchdog.discard(self)
        await self._timeout.__aexit__(kind, error, trace)


class Watchdog:
    """Expires a watch at most a quarter of its time, or a second, after its deadline."""

    def __init__(self) -> None:
        self._watches: set[Watch] = set()
        self._period = SWEEP_SECONDS
        self._timer: asyncio.TimerHandle | None = None

    def add(self, watch: Watch) -> None:
        self._watches.add(watch)
        if self._timer is None or watch.seconds / 4 < self._period:
            self._period = min(self._period, watch.seconds / 4)
            self._schedule()

    def discard(self, watch: Watch) -> None:
        self._watches.discard(watch)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _schedule(self) -> None:
        self.close()
        self._timer = asyncio.get_running_loop().call_later(self._period, self._sweep)

    def _sweep(self) -> None:
        self._timer = None
        now = monotonic()
        for watch in [watch for watch in self._watches if watch.deadline <= now]:
            self._watches.discard(watch)
            watch.expire()
        if self._watches:
            self._schedule()
        else:
            self._period = SWEEP_SECONDS
