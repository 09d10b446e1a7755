"""Where Codex keeps its sessions (checked against 0.177.4)."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from stopline.agents.codex.command_line import CodexCommandLine
from stopline.agents.codex.rollout import THREAD_ID, created_at
from stopline.agents.session_files import Place, written_since
from stopline.agents.settings import home_of
from stopline.patterns import compiled

FILE_NAME = rf"sessions/\d{{4}}/\d\d/\d\d/rollout-[\dT-]{{1,30}}-({THREAD_ID})\.jsonl"
_THREAD_ID_LENGTH = 36


def codex_home(environment: Mapping[str, str], directory: str | Path) -> Path:
    return Path(directory, environment.get("CODEX_HOME") or f"{home_of(environment)}/.codex")


def rollout_file(home: Path, thread: str) -> Path | None:
    """It is filed under the day on which the thread began, in a time zone that we don't know."""
    if not 0 < (began := created_at(thread)) < 1e11:
        return None
    days = (datetime.fromtimestamp(began, UTC) + timedelta(days=shift) for shift in (0, -1, 1))
    found = (file for day in days for file in home.glob(f"sessions/{day:%Y/%m/%d}/rollout-*-{thread}.jsonl"))
    return next(found, None)


class CodexSessions:
    """Only the session's own file is carried: other files of Codex's can hold the key."""

    def find(self, session: str, place: Place) -> Mapping[str, Path]:
        home = codex_home(place.environment, place.directory)
        file = rollout_file(home, session)
        return {file.relative_to(home).as_posix(): file} if file else {}

    def destination(self, session: str, name: str, place: Place) -> Path:
        named = compiled(FILE_NAME).fullmatch(name)
        if not named or named[1] != session:
            raise ValueError(f"{name} is not the file of Codex's session {session}")
        return codex_home(place.environment, place.directory) / name

    def load(self, session: str, place: Place) -> None:
        """Codex finds the file by itself."""

    def active_since(self, since: float, place: Place) -> set[str]:
        if CodexCommandLine(place.arguments).options.has("--remote", "--cloud"):
            raise OSError("Codex works on another machine")
        files = codex_home(place.environment, place.directory).glob("sessions/*/*/*/rollout-*.jsonl")
        return {file.stem[-_THREAD_ID_LENGTH:] for file in written_since(since, files)}
