"""Our own stdin, stdout and stderr, as the attempts of one run share them."""

import asyncio
import os
import select
import stat
import sys
from collections.abc import AsyncIterator, Iterator

from stopline.agents.outlet import Outlet
from stopline.agents.spool import Spool
from stopline.processes.process import READ_SIZE, Feed, NotStartedError
from stopline.processes.threads import in_thread
from stopline.runs.seam import Turn

REPLAY_LIMIT = 1 << 30


class Console:
    """Attached, it is this process's own streams. Detached, it reads nothing and prints nothing."""

    def __init__(self, attached: bool) -> None:
        self.attached = attached
        self.stdout = Outlet(1 if attached and sys.__stdout__ else None)
        self.stderr = Outlet(2 if attached and sys.__stderr__ else None, beside=self.stdout)
        self.terminal = attached and (os.isatty(0) or os.isatty(2))
        self.interactive = attached and os.isatty(0) and os.isatty(1)
        self.input = Stdin() if attached and sys.__stdin__ else None
        self._held = Spool()

    def stdin(self, turn: Turn, *, replayed: bool = True) -> bytes | Feed:
        """The input of an attempt: the turn's prompt, else our stdin from its start.

        To replay a pipe we must read ahead of the command, which would starve a `while read` loop around us.
        """
        if turn.prompt is not None:
            return turn.prompt.encode(errors="replace")
        if not self.input:
            return None
        return self.input.replay() if replayed else 0

    def hold(self, data: bytes) -> None:
        """Keep output for `close`, since only the last attempt's is printed."""
        if self.attached:
            self._held.add(data)

    def drop_held(self) -> None:
        self._held.close()
        self._held = Spool()

    async def say(self, message: str) -> None:
        await self.stderr.write_lines(f"stopline: {message}\n")

    async def close(self) -> None:
        """Print what is held. Raises OSError if output was lost, unless its reader had simply gone."""
        for chunk in self._held:
            await self.stdout.write(chunk)
        self.drop_held()
        if self.input:
            self.input.forget()
        if self.stdout.error and not isinstance(self.stdout.error, ConnectionError):
            raise self.stdout.error


class Stdin:
    """A file or a terminal is handed over as it is. A pipe is passed on as it comes, and copied."""

    def __init__(self) -> None:
        mode = os.fstat(0).st_mode
        self._piped = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._copy: Spool | None = Spool()
        self._reading: asyncio.Future[bytes] | None = None  # outlives an attempt, so no byte is lost
        self.ended = not self._piped

    def replay(self) -> Feed:
        if self._copy is None:
            raise NotStartedError("cannot try again: stdin was over 1 GiB")
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        return self._chunks(self._copy) if self._piped else 0

    def so_far(self) -> Iterator[bytes]:
        """All of a file, or what has come through a pipe."""
        if (position := self._start) is None:
            yield from self._copy or ()
            return
        while chunk := os.pread(0, READ_SIZE, position):
            position += len(chunk)
            yield chunk

    async def read_to_the_end(self) -> None:
        """Not while a command reads it. Cancelling loses nothing."""
        while not self.ended:
            await self._next()

    def forget(self) -> None:
        if self._copy is not None:
            self._copy.close()
        self._copy = None

    async def _chunks(self, copy: Spool) -> AsyncIterator[bytes]:
        for chunk in copy:
            yield chunk
        while not self.ended and (chunk := await self._next()):
            yield chunk

    async def _next(self) -> bytes:
        self._reading = self._reading or in_thread(_read_stdin)
        chunk = await asyncio.shield(self._reading)
        self._reading, self.ended = None, not chunk
        if self._copy is not None:
            self._copy.add(chunk)
            if len(self._copy) > REPLAY_LIMIT:
                self.forget()
        return chunk


async def chunks_of(stdin: bytes | Feed) -> AsyncIterator[bytes]:
    if isinstance(stdin, bytes):
        yield stdin
    elif isinstance(stdin, int):  # a file or a terminal
        while chunk := await in_thread(lambda: os.read(stdin, READ_SIZE)):
            yield chunk
    elif stdin:
        async for chunk in stdin:
            yield chunk


def _read_stdin() -> bytes:
    while True:
        try:
            return os.read(0, READ_SIZE)
        except BlockingIOError:  # a parent such as Node.js left it non-blocking, which is not ours to change
            select.select([0], [], [])
        except ConnectionError:
            return b""
