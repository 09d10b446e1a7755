"""Claude Code as an agent: what one process of it must know about those before it."""

import time
from contextlib import suppress
from pathlib import Path

from stopline.agents.claude.command_line import SESSION_OPTIONS, ClaudeCommandLine
from stopline.agents.claude.dialect import ClaudeDialect
from stopline.agents.claude.sessions import error_behind, transcript_of, used_by_last_process
from stopline.agents.claude.totals import ClaudeTotals
from stopline.agents.command_line import CommandLine, Form
from stopline.agents.json_lines import Lines, as_line
from stopline.agents.process_agent import ProcessAgent
from stopline.agents.spec import AgentSpec, Command
from stopline.json_values import Object, parse_json
from stopline.processes.process import NotStartedError
from stopline.processes.threads import in_thread
from stopline.runs import observations as seen
from stopline.runs.seam import Exit, Link, Turn

UNKNOWN_COST = "cannot go on within --max-budget-usd: Claude Code was killed before it could save its cost"


class ClaudeAgent(ProcessAgent):
    dialect: ClaudeDialect

    def __init__(self, spec: AgentSpec, command: Command, line: CommandLine | None) -> None:
        super().__init__(spec, command, line)
        self.totals = ClaudeTotals()
        self._lines = Lines()
        self._cost_is_known = True
        self._names_stop_reasons = False

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        self.totals.begin_attempt(same_session=self.goes_on_in_a_session(turn))
        self._lines, began = Lines(), time.monotonic()
        try:
            return await super().attempt(turn, link)
        finally:
            self.attempt_took(time.monotonic() - began)

    def goes_on_in_a_session(self, turn: Turn) -> bool:
        own = (
            self.line
            and self.line.options.has(*SESSION_OPTIONS)
            and not self.line.options.has("--fork-session")
        )
        return bool(turn.resume or own)

    def attempt_took(self, seconds: float) -> None:
        self.totals.add(duration_ms=round(seconds * 1000))

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        self.dialect.results.totals, self.dialect.names_stop_reasons = self.totals, self._names_stop_reasons
        self.dialect.results.resumes = turn.resume is not None
        self.dialect.retries.words_behind = lambda notice: self._words_behind(notice, command)
        ended = await super().run_process(command, turn, link)
        self._names_stop_reasons = self.dialect.names_stop_reasons
        if rest := self._lines.rest():
            await self.take_lines([rest])
        if not self.dialect.responses.priced:  # it was stopped, and only a result gives the cost
            self.dialect.responses.end()
            await self._read_saved_cost(command, link)
        return ended

    def _transcript(self, command: Command) -> Path | None:
        return transcript_of(self.dialect.session, Path(command.directory or "."), command.variables)

    def _words_behind(self, notice: Object, command: Command) -> str:
        with suppress(OSError):
            return error_behind(notice, file) if (file := self._transcript(command)) else ""
        return ""

    async def _read_saved_cost(self, command: Command, link: Link) -> None:
        def read() -> seen.UsageReported | None:
            with suppress(OSError, ValueError):
                file = self._transcript(command)
                return seen.UsageReported(used) if file and (used := used_by_last_process(file)) else None
            return None

        if report := await in_thread(read):
            link.observe(report)
        else:
            self._cost_is_known = False

    def _arguments(self, command: Command, turn: Turn) -> list[str]:
        arguments = super()._arguments(command, turn)
        if not self.line or turn.number == 1:
            return arguments
        line, used = ClaudeCommandLine(arguments), turn.used
        cost_is_known = self._cost_is_known and (used.cost_usd is not None or not used.tokens)
        if line.options.has("--max-budget-usd") and not cost_is_known:
            raise NotStartedError(UNKNOWN_COST)
        turns = self.totals.earlier.get("num_turns", 0) if self.input_is_closed else 0
        return line.within_its_limits(used.cost_usd or 0, turns)

    @property
    def edits_events(self) -> bool:
        return self.form is Form.EVENTS and self.line is not None and bool(self.totals.earlier)

    async def _stdout(self, chunk: bytes) -> None:
        if self.edits_events:
            await self.take_lines(self._lines.add(chunk))
        else:
            await super()._stdout(chunk)

    async def take_lines(self, lines: list[bytes]) -> None:
        await self.command.console.stdout.write(b"".join(self.read_line(line) or line for line in lines))

    def read_line(self, line: bytes) -> bytes | None:
        """Gives the line to print if it is a result, which must count earlier attempts too."""
        assert self._output
        results = self.dialect.results.count
        self._output.stdout(line)
        if self.dialect.results.count == results or not isinstance(result := parse_json(line), dict):
            return None
        whole = self.dialect.results.whole(result)
        return line if whole is result else as_line(whole)
