"""Our own stdin, stdout and stderr, as the attempts of one run share them."""

import asyncio
import os
import select
import stat
import sys
from collections.abc import AsyncIterator
from typing import IO, TextIO

from stopline.processes.process import READ_SIZE, Feed, NotStartedError
from stopline.processes.threads import in_thread
from stopline.runs.seam import Turn

REPLAY_LIMIT = 1 << 30


class Outlet:
    """stdout or stderr. Writing may block for ever, so it happens off the event loop."""

    def __init__(self, stream: TextIO | None) -> None:
        self._descriptor = stream.fileno() if stream else None
        self._mid_line = False
        self.error: OSError | None = None  # once set, all further output is dropped

    async def write(self, data: bytes) -> None:
        if (descriptor := self._descriptor) is None or self.error or not data:
            return
        self._mid_line = not data.endswith(b"\n")
        try:
            await in_thread(lambda: _write_all(descriptor, data))
        except OSError as error:
            self.error = error

    async def end_line(self) -> None:
        """Keep what comes next apart from a line that a stopped command left open."""
        if self._mid_line:
            await self.write(b"\n")


class Console:
    """Attached, it is this process's own streams. Detached, it reads nothing and prints nothing."""

    def __init__(self, attached: bool) -> None:
        self.attached = attached
        self.stdout = Outlet(sys.__stdout__ if attached else None)
        self.stderr = Outlet(sys.__stderr__ if attached else None)
        self.terminal = attached and (os.isatty(0) or os.isatty(2))
        self.interactive = attached and os.isatty(0) and os.isatty(1)
        self._stdin = _Stdin() if attached and sys.__stdin__ else None
        self._held: IO[bytes] | None = None

    def stdin(self, turn: Turn, *, replayed: bool = True) -> bytes | Feed:
        """The input of a fresh attempt: the turn's prompt, else our stdin from its start.

        To replay a pipe we must read ahead of the command, which would starve a `while read` loop around us.
        """
        if turn.prompt is not None:
            return turn.prompt.encode(errors="replace")
        if not self._stdin:
            return None
        return self._stdin.replay() if replayed else 0

    def hold(self, data: bytes) -> None:
        """Keep output for `close`, since only the last attempt's is printed."""
        if self.attached:
            self._held = self._held or _spool()
            self._held.write(data)

    def drop_held(self) -> None:
        if self._held:
            self._held.close()
        self._held = None

    async def say(self, message: str) -> None:
        await self.stderr.end_line()
        await self.stderr.write(f"stopline: {message}\n".encode())

    async def close(self) -> None:
        """Print what is held. Raises OSError if output was lost, unless its reader had simply gone."""
        if self._held:
            self._held.seek(0)
            while chunk := self._held.read(READ_SIZE):
                await self.stdout.write(chunk)
        self.drop_held()
        if self._stdin:
            self._stdin.forget()
        if self.stdout.error and not isinstance(self.stdout.error, ConnectionError):
            raise self.stdout.error


class _Stdin:
    """A file or a terminal is handed over as it is. A pipe is passed on as it comes, and copied."""

    def __init__(self) -> None:
        mode = os.fstat(0).st_mode
        self._piped = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._copy: IO[bytes] | None = None
        self._forgotten = False
        self._reading: asyncio.Future[bytes] | None = None  # outlives an attempt, so no byte is lost

    def replay(self) -> Feed:
        if self._forgotten:
            raise NotStartedError("cannot try again: stdin was over 1 GiB, or there was no room to keep it")
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        return self._chunks() if self._piped else 0

    def forget(self) -> None:
        if self._copy:
            self._copy.close()
        self._copy, self._forgotten = None, True

    async def _chunks(self) -> AsyncIterator[bytes]:
        if self._copy:
            self._copy.seek(0)
            while chunk := self._copy.read(READ_SIZE):
                yield chunk
        while True:
            self._reading = self._reading or in_thread(_read_stdin)
            if not (chunk := await asyncio.shield(self._reading)):
                return
            self._reading = None
            self._keep(chunk)
            yield chunk

    def _keep(self, chunk: bytes) -> None:
        if self._forgotten:
            return
        try:
            self._copy = self._copy or _spool()
            self._copy.write(chunk)
            if self._copy.tell() > REPLAY_LIMIT:
                self.forget()
        except OSError:
            self.forget()


def _spool() -> IO[bytes]:
    from tempfile import SpooledTemporaryFile

    return SpooledTemporaryFile(READ_SIZE)


# A parent such as Node.js may have left our streams non-blocking, and the flag is not ours to change.
def _read_stdin() -> bytes:
    while True:
        try:
            return os.read(0, READ_SIZE)
        except BlockingIOError:
            select.select([0], [], [])
        except ConnectionError:
            return b""


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
