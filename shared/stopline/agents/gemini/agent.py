"""Runs Gemini CLI, reads the responses that it records, and keeps its session whole."""

import asyncio
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from stopline.agents.command_line import CommandLine
from stopline.agents.gemini.dialect import GeminiDialect
from stopline.agents.gemini.recording import recording
from stopline.agents.gemini.sessions import restore_erased_turn, session_file
from stopline.agents.gemini.settings import has_model_hook, is_sandboxed, turn_limit
from stopline.agents.gemini.stats import Stats
from stopline.agents.gemini.tools import ToolCalls
from stopline.agents.growing_file import FileReadingAgent, GrowingFile
from stopline.agents.spec import AgentSpec, Command
from stopline.patterns import compiled
from stopline.processes.process import Process
from stopline.processes.tasks import first_of
from stopline.processes.threads import in_thread
from stopline.runs.seam import Exit, Link, Stop, Turn

TURN_LIMIT_CODE = 53  # Gemini's own
REFUSES_TO_RECORD = r"Unknown arguments?: .*record-responses"


class GeminiAgent(FileReadingAgent):
    dialect: GeminiDialect

    def __init__(self, spec: AgentSpec, command: Command, line: CommandLine | None) -> None:
        super().__init__(spec, command, line)
        self._stats = Stats()
        self._records = True
        self._responses: GrowingFile | None = None
        self._session: _SessionReader | None = None
        self._in_container = bool(line and sys.platform != "darwin" and is_sandboxed(line.options, command))
        self._refused_to_record = False

    @property
    def resumable(self) -> bool:
        """A container's sessions are deleted when it exits."""
        return super().resumable and not self._in_container

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        self.dialect.stats, self._session = self._stats, None
        self.dialect.has_model_hook = lambda: has_model_hook(command)
        self._out_of_turns, self._running = asyncio.Event(), command
        if turn.resume:
            await in_thread(partial(_restore, turn.resume, command))
            self.dialect.turn_limit = turn_limit(command) if self._stats.turns else None
        ended, stopped = await self._run_recorded(command, turn, link)
        return ended._replace(code=TURN_LIMIT_CODE) if self._out_of_turns.is_set() else ended, stopped

    async def _run_recorded(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        if self._records:
            with recording(command, wrapped=not self.line) as (recorded, self._responses):
                ended, stopped = await super().run_process(recorded, turn, link)
            refused = self.line and ended.code and not self.dialect.session and self._refused_to_record
            if not refused:
                return ended, stopped
            self._records, self._responses = False, None
            await command.console.say(
                "this Gemini CLI cannot record its responses, so it starts again without"
            )
        return await super().run_process(command, turn, link)

    async def until_ended(self, process: Process, link: Link) -> Stop | None:
        stop: Stop | None = None
        ordered = super().until_ended

        async def order() -> None:
            nonlocal stop
            stop = await ordered(process, link)

        async def last_turn() -> None:
            nonlocal stop
            await self._out_of_turns.wait()
            stop = Stop()

        await first_of(order(), last_turn())
        # SIGTERM lets its tools clean up and stops its container, but makes it erase its turn.
        if stop and self.resumable and not self._session:
            process.grace = 0
        return stop

    def read_files(self) -> bool:
        records = self._responses.read() if self._responses else None
        self.dialect.records(records or ())
        return bool(self._session and self._session.read(self.dialect.calls)) or records is not None

    async def _stdout(self, chunk: bytes) -> None:
        session = self.dialect.session
        await super()._stdout(chunk)
        if self.dialect.session != session:
            self._session = _follow(self.dialect.session, self._running)
        if self.dialect.out_of_turns:
            self._out_of_turns.set()

    async def _stderr(self, chunk: bytes) -> None:
        if not self.dialect.session and compiled(REFUSES_TO_RECORD).search(chunk.decode(errors="replace")):
            self._refused_to_record = True
        await super()._stderr(chunk)


def _session_file(session: str, command: Command) -> Path | None:
    with suppress(OSError):
        return session_file(session, command.variables, command.directory or ".")
    return None


class _SessionReader:
    """Reads what is added to a session's file, and the files of the subagents that it starts."""

    def __init__(self, file: Path, session: str) -> None:
        self._own = GrowingFile(file, file.stat().st_size)
        self._folder = file.with_name(session)
        self._earlier = set(self._folder.glob("*.jsonl"))
        self._subagents: dict[Path, GrowingFile] = {}

    def read(self, calls: ToolCalls) -> bool:
        messages = self._own.read()
        for message in messages or ():
            calls.saved(message)
        grew = messages is not None
        for path in set(self._folder.glob("*.jsonl")) - self._earlier:
            messages = self._subagents.setdefault(path, GrowingFile(path)).read()
            for message in messages or ():
                calls.saved_by_subagent(path.stem, message)
            grew |= messages is not None
        return grew


def _follow(session: str, command: Command) -> _SessionReader | None:
    with suppress(OSError):
        if file := _session_file(session, command):
            return _SessionReader(file, session)
    return None


def _restore(session: str, command: Command) -> None:
    if file := _session_file(session, command):
        with suppress(OSError):  # then Gemini cannot go on in it either
            restore_erased_turn(file)
