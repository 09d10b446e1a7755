"""Runs Qwen Code, and reads its request log beside its events."""

import time

from stopline.agents.command_line import CommandLine
from stopline.agents.growing_file import FileReadingAgent
from stopline.agents.qwen.command_line import QwenCommandLine
from stopline.agents.qwen.dialect import QwenDialect
from stopline.agents.qwen.request_log import QwenRequestLog, logging_requests
from stopline.agents.qwen.totals import QwenTotals
from stopline.agents.qwen.traces import last_finish_reason, tracing
from stopline.agents.qwen.transcripts import Transcripts
from stopline.agents.spec import AgentSpec, Command
from stopline.runs.seam import Exit, Link, Turn


class QwenAgent(FileReadingAgent):
    dialect: QwenDialect
    _log: QwenRequestLog

    def __init__(self, spec: AgentSpec, command: Command, line: CommandLine | None) -> None:
        super().__init__(spec, command, line)
        self._totals = QwenTotals()
        self._transcripts = Transcripts(command)

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        self.dialect.totals = totals = self._totals
        self.dialect.new_parts = self._transcripts.new_parts
        if turn.resume:
            line = QwenCommandLine(command.arguments)
            words = line.with_budgets_less(turns=totals.turns, calls=totals.calls, seconds=totals.seconds)
            command = command._replace(arguments=words)
        began = time.monotonic()
        with logging_requests(command, wrapped=not self.line) as (logged, self._log):
            traces = self._log.folder / "traces.json"
            with tracing(logged, traces, wrapped=not self.line) as traced:
                ended = await super().run_process(traced, turn, link)
            self.dialect.traced_reason = last_finish_reason(traces, self.dialect.session)
        totals.seconds += time.monotonic() - began
        return ended

    def read_files(self) -> bool:
        entries = self._log.read()
        for entry in entries:
            self.dialect.log_entry(entry)
        self.dialect.read_transcripts()
        self.dialect.flush()
        return bool(entries)
