"""Where Qwen Code keeps its sessions (checked against 0.24.4)."""

import json
from collections.abc import Mapping
from pathlib import Path

from stopline.agents.qwen.settings import qwen_home, resolved, settings_files
from stopline.agents.session_files import Place, written_since
from stopline.agents.settings import setting
from stopline.json_values import parse_json
from stopline.patterns import compiled


class QwenSessions:
    def find(self, session: str, place: Place) -> Mapping[str, Path]:
        file = _chats(place) / f"{session}.jsonl"
        return {file.name: file} if file.is_file() else {}

    def destination(self, session: str, name: str, place: Place) -> Path:
        if name != f"{session}.jsonl" or not compiled(r"[\w-]{1,100}").fullmatch(session):
            raise ValueError(f"{name} is not the file of Qwen Code's session {session}")
        return _chats(place) / name

    def load(self, session: str, place: Place) -> None:
        """Qwen resumes a session only in the directory that its first record names."""
        file, here = _chats(place) / f"{session}.jsonl", str(place.directory.resolve())
        first, _, rest = file.read_bytes().partition(b"\n")
        if isinstance(record := parse_json(first), dict) and record.get("cwd") != here:
            file.write_bytes(b"%b\n%b" % (json.dumps(record | {"cwd": here}).encode(), rest))

    def active_since(self, since: float, place: Place) -> set[str]:
        settings = settings_files(place.directory.resolve(), place.environment)
        if setting(settings, "general", "chatRecording", comments=True) is False:
            raise OSError("Qwen Code keeps no sessions")
        return {file.stem for file in written_since(since, _chats(place).parents[1].glob("*/chats/*.jsonl"))}


def _chats(place: Place) -> Path:
    return project_folder(place.directory, place.environment) / "chats"


def project_folder(directory: Path, environment: Mapping[str, str]) -> Path:
    directory = directory.resolve()
    files = settings_files(directory, environment)
    moved = environment.get("QWEN_RUNTIME_DIR") or setting(
        files, "advanced", "runtimeOutputDir", comments=True
    )
    base = resolved(str(moved), directory, environment) if moved else qwen_home(directory, environment)
    # JavaScript replaces each half of a character beyond U+FFFF.
    project = compiled(r"[^a-zA-Z0-9]").sub(lambda odd: "--" if odd[0] > "\uffff" else "-", str(directory))
    return base / "projects" / project
