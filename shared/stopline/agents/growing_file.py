"""Reading the files of JSON lines that an agent writes beside its output, while it writes them."""

import asyncio
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from stopline.agents.json_lines import Lines
from stopline.agents.process_agent import ProcessAgent
from stopline.agents.spec import Command
from stopline.json_values import Object, parse_json
from stopline.processes.tasks import cancel_all
from stopline.runs.seam import Exit, Link, Turn

POLL_SECONDS = 0.1
READ_SIZE = 1 << 20
LINE_LIMIT = 64 << 20  # a longer line is passed over


class GrowingFile:
    """The file is opened for each read, so it may come late or go away.

    With `erases`, what has been read is overwritten, so that it is not there to find should we be killed.
    """

    def __init__(self, path: Path, *, from_end: bool = False, erases: bool = False) -> None:
        self.path = path
        self._erases = erases
        self._position = 0
        self._lines = Lines(LINE_LIMIT)
        if from_end:
            with suppress(OSError):
                self._position = path.stat().st_size

    def read(self) -> list[Object] | None:
        """The objects on the next whole lines, or `None` if nothing has been added."""
        try:
            if self.path.stat().st_size <= self._position:
                return None
            with self.path.open("r+b" if self._erases else "rb", buffering=0) as file:
                file.seek(self._position)
                chunk = file.read(READ_SIZE)
                if self._erases:  # truncating could lose a line that is being appended
                    with suppress(OSError):
                        os.pwrite(file.fileno(), bytes(len(chunk)), self._position)
        except OSError:
            return None
        self._position += len(chunk)
        lines = self._lines.add(chunk)
        return [value for value in map(parse_json, lines) if isinstance(value, dict)] if chunk else None


class FileReadingAgent(ProcessAgent, ABC):
    """An agent whose events leave out something that its files tell.

    The files are read before each piece of output, so the dialect hears all that was written before it.
    """

    @abstractmethod
    def read_files(self) -> bool:
        """Give the dialect some of what is new, and say whether there was any."""

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        polling = asyncio.create_task(self._poll())
        try:
            ended = await super().run_process(command, turn, link)
        finally:
            await cancel_all(polling)
        await self._catch_up()
        return ended

    async def _stdout(self, chunk: bytes) -> None:
        self._read_all()
        await super()._stdout(chunk)

    async def _stderr(self, chunk: bytes) -> None:
        self._read_all()
        await super()._stderr(chunk)

    def _read_all(self) -> None:
        """With no pause, in which a stop could drop the output that is in hand."""
        while self.read_files():
            pass

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self._catch_up()

    async def _catch_up(self) -> None:
        while self.read_files():  # noqa: ASYNC110 - it lets other runs in between the pieces of a long file
            await asyncio.sleep(0)
