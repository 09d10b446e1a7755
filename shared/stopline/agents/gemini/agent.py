"""Runs Gemini CLI, reads the responses that it records, and keeps its session whole."""

from contextlib import suppress
from functools import partial

from stopline.agents.command_line import CommandLine
from stopline.agents.gemini.dialect import GeminiDialect
from stopline.agents.gemini.recording import recording
from stopline.agents.gemini.registry_lock import remove_abandoned_lock
from stopline.agents.gemini.sessions import SessionReader, restore_erased_turn, session_file
from stopline.agents.gemini.settings import has_hook, runs_in_container, turn_limit
from stopline.agents.gemini.stats import Stats
from stopline.agents.growing_file import FileReadingAgent, GrowingFile
from stopline.agents.spec import AgentSpec, Command
from stopline.patterns import compiled
from stopline.processes.process import Process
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
        self._session: SessionReader | None = None
        self._in_container = bool(line and runs_in_container(line.options, command))
        self._refused_to_record = False

    @property
    def resumable(self) -> bool:
        """A container's sessions are deleted when it exits."""
        return super().resumable and not self._in_container

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        self.dialect.stats, self._session = self._stats, None
        self.dialect.has_hook = partial(has_hook, command)
        self.dialect.saved_a_prompt_since = self._saved_a_prompt_since
        self._running = command
        if turn.number > 1:
            await remove_abandoned_lock(command)
        if turn.resume:
            await in_thread(partial(_restore, turn.resume, command))
            self.dialect.turn_limit = turn_limit(command) if self._stats.turns else None
        ended, stopped = await self._run_recorded(command, turn, link)
        return ended._replace(code=TURN_LIMIT_CODE) if self.stopping.is_set() else ended, stopped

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
        stop = await super().until_ended(process, link)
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
            self._follow(self.dialect.session)
        if self.dialect.out_of_turns:
            self.stopping.set()

    def _follow(self, session: str) -> None:
        self._session, command = None, self._running
        with suppress(OSError):
            if file := session_file(session, command.variables, command.directory or "."):
                self._session = SessionReader(file, session)

    def _saved_a_prompt_since(self, timestamp: str) -> bool | None:
        with suppress(OSError):
            return self._session.has_prompt_since(timestamp) if self._session else None
        return None

    async def _stderr(self, chunk: bytes) -> None:
        if not self.dialect.session and compiled(REFUSES_TO_RECORD).search(chunk.decode(errors="replace")):
            self._refused_to_record = True
        await super()._stderr(chunk)


def _restore(session: str, command: Command) -> None:
    with suppress(OSError):  # then Gemini cannot go on in it either
        if file := session_file(session, command.variables, command.directory or "."):
            restore_erased_turn(file)
