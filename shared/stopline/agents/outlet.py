"""Our own stdout and stderr. Writing to them may block for ever, so it happens off the event loop."""

import asyncio
import os
import select
from collections.abc import Callable
from contextlib import suppress

from stopline.processes.threads import in_thread

SLOW_WRITE = 0.05
LINE_PATIENCE = 0.2  # for the command to finish a line before one of ours cuts in
_ERASE_LINE = b"\r\x1b[K"


class _Destination:
    """A terminal, pipe or file, which stdout and stderr may share."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.between_lines = asyncio.Event()
        self.between_lines.set()
        self.shows_status = False


class Outlet:
    def __init__(self, descriptor: int | None, beside: "Outlet | None" = None) -> None:
        """Without a descriptor it drops everything. `beside` is the other stream."""
        self._descriptor = descriptor
        self._destination: _Destination = _Destination()
        if beside and _same_file(descriptor, beside._descriptor):
            self._destination = beside._destination
        self.is_terminal = descriptor is not None and os.isatty(descriptor)
        self.error: OSError | None = None  # once set, all further output is dropped
        self.muted = False  # drops the command's output, and keeps our own lines
        self.on_slow_reader: Callable[[bool], None] | None = None  # told when a wait starts and ends

    async def write(self, data: bytes) -> None:
        """Pass on the command's own output."""
        if self._descriptor is None or self.muted or not data:
            return
        if not (tell := self.on_slow_reader):
            await self._send(data)
            return
        waited = False

        def waiting() -> None:
            nonlocal waited
            waited = True
            tell(True)

        timer = asyncio.get_running_loop().call_later(SLOW_WRITE, waiting)
        try:
            await self._send(data)
        finally:
            timer.cancel()
            if waited:
                tell(False)

    async def end_line(self) -> None:
        """Keep what comes next apart from a line that a stopped command left open."""
        await self._send(b"", on_new_line=True)

    async def write_lines(self, text: str, *, command_runs: bool = False) -> None:
        """Write whole lines of our own."""
        if command_runs:
            with suppress(TimeoutError):
                async with asyncio.timeout(LINE_PATIENCE):
                    await self._destination.between_lines.wait()
        await self._send(text.encode(errors="replace"), on_new_line=True)

    async def show_status(self, text: str) -> None:
        """Show a line on a terminal until anything else is written there."""
        async with self._destination.turn:
            if self._destination.between_lines.is_set() and (text or self._destination.shows_status):
                self._destination.shows_status = bool(text)
                await self._write(_ERASE_LINE + text.encode(errors="replace") + b"\r")

    async def _send(self, data: bytes, *, on_new_line: bool = False) -> None:
        destination = self._destination
        async with destination.turn:
            if on_new_line and not destination.between_lines.is_set():
                data = b"\n" + data
            if not data:
                return
            if data.endswith(b"\n"):
                destination.between_lines.set()
            else:
                destination.between_lines.clear()
            if destination.shows_status:
                destination.shows_status, data = False, _ERASE_LINE + data
            await self._write(data)

    async def _write(self, data: bytes) -> None:
        if (descriptor := self._descriptor) is not None and not self.error:
            try:
                await in_thread(lambda: _write_all(descriptor, data))
            except OSError as error:
                self.error = error


def _same_file(first: int | None, second: int | None) -> bool:
    with suppress(OSError):
        return first is not None and second is not None and os.path.sameopenfile(first, second)
    return False


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # a parent such as Node.js left it non-blocking, which is not ours to change
            select.select([], [descriptor], [])
