"""A clock that stands still while this process is paused, as by SIGSTOP or a frozen machine."""

import asyncio
import time
from typing import Self

_BEAT = 0.5
_PAUSE = 2.0  # a longer gap between two beats is no mere load


class AwakeClock:
    """Without it, every timer would fire on waking, before the output that came meanwhile has been read."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._paused = 0.0

    def __enter__(self) -> Self:
        self._last = time.monotonic()
        self._beat()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def now(self) -> float:
        now = time.monotonic()
        if (gap := now - self._last) > _PAUSE:
            self._paused += gap - _BEAT
        self._last = now
        return now - self._paused

    def _beat(self) -> None:
        self.now()
        self._timer = asyncio.get_running_loop().call_later(_BEAT, self._beat)
