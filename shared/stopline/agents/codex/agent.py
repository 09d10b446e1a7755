"""Runs Codex, and reads its session files as it writes them."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from stopline.agents.codex.dialect import CodexDialect
from stopline.agents.codex.sessions import codex_home, rollout_file
from stopline.agents.growing_file import FileReadingAgent, GrowingFile
from stopline.agents.settings import read
from stopline.agents.spec import Command
from stopline.runs.seam import Exit, Link, Turn

HOOK_FILES = ("hooks.json", "config.toml")


class CodexAgent(FileReadingAgent):
    dialect: CodexDialect

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        ended = await super().attempt(turn, link)
        if not turn.adopt and self.dialect and self.dialect.finished and link.earlier_answer:
            self._complete_answer_file(link.earlier_answer)
        return ended

    async def run_process(self, command: Command, turn: Turn, link: Link) -> tuple[Exit, bool]:
        self._home = codex_home(command.variables, command.directory or ".")
        self._files: dict[str, GrowingFile] = {}
        self.dialect.since = time.time()
        self.dialect.has_hook = partial(self._has_hook, command)
        if turn.resume:
            self.dialect.used_before = turn.used
            if file := rollout_file(self._home, turn.resume):
                self._files[turn.resume] = GrowingFile(file, from_end=True)
        return await super().run_process(command, turn, link)

    def read_files(self) -> bool:
        grew = False
        for thread in list(self.dialect.rollouts):
            if thread not in self._files and (file := rollout_file(self._home, thread)):
                self._files[thread] = GrowingFile(file)
            if thread in self._files and (rows := self._files[thread].read()) is not None:
                self.dialect.rows(thread, rows)
                grew = True
        return grew

    def _has_hook(self, command: Command, event: str) -> bool:
        folders = (self._home, Path(command.directory or ".", ".codex"))
        texts = [read(folder / name) for folder in folders for name in HOOK_FILES]
        return any(event in text for text in (*texts, *command.arguments))

    def _complete_answer_file(self, earlier_answer: str) -> None:
        """Codex has written only the last part of an answer that the output limit cut."""
        if self.line and (name := self.line.options.value("-o", "--output-last-message")):
            file = Path(self.command.directory or ".", name)
            if file.is_file() and not name.startswith("/dev/"):
                with suppress(OSError):  # Codex could not write it either, and has said so
                    file.write_bytes(earlier_answer.encode(errors="replace") + file.read_bytes())
