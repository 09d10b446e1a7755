"""The transcripts of Qwen Code's background subagents, which print no events (checked against 0.24.4)."""

from functools import cached_property
from pathlib import Path

from stopline.agents.growing_file import GrowingFile
from stopline.agents.qwen.sessions import project_folder
from stopline.agents.spec import Command
from stopline.json_values import Object, object_at, objects_in
from stopline.patterns import compiled


class Transcripts:
    def __init__(self, command: Command) -> None:
        self._command = command
        self._files: dict[tuple[str, str], GrowingFile] = {}

    def new_parts(self, session: str, task: str) -> list[Object]:
        """The parts of the messages that have been added since the last call."""
        if (session, task) not in self._files:
            path = self._folder / _as_file_name(session) / f"agent-{_as_file_name(task)}.jsonl"
            self._files[session, task] = GrowingFile(path)
        parts: list[Object] = []
        while (records := self._files[session, task].read()) is not None:
            parts += (
                part for each in records for part in objects_in(object_at(each, "message").get("parts"))
            )
        return parts

    @cached_property
    def _folder(self) -> Path:
        return project_folder(Path(self._command.directory or "."), self._command.variables) / "subagents"


def _as_file_name(name: str) -> str:
    return compiled(r"[^a-zA-Z0-9_-]").sub("_", name)
