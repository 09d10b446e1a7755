"""Claude Code's session files: where they are, and what they say that its events leave out."""

import mmap
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from stopline.agents.claude.usage import usage_of_models
from stopline.agents.session_files import Place, written_since
from stopline.agents.settings import home_of
from stopline.json_values import Object, number_at, object_at, parse_json, text_at
from stopline.patterns import compiled
from stopline.runs.record import Usage
from stopline.runs.usage import minus

_PART = r"[\w-][\w.-]*"
_SAVED_COST = b'\n{"type":"cost-state"'
_NEW_PROMPT = b'\n{"type":"queue-operation"'  # totals above it are an earlier process's
_MESSAGE = b'"type":"user"'
_SAVED_ERROR = b'"subtype":"api_error"'
_RECENT_BYTES = 1 << 20
# A call is noted before it runs, while the messages are saved a little later.
_SIGNS_OF_WORK = (_MESSAGE, b'"type":"call-started"')


class ClaudeSessions:
    """A session is `projects/FOLDER/ID.jsonl`, with subagents and long tool results under `ID/` beside it."""

    def find(self, session: str, place: Place) -> Mapping[str, Path]:
        transcript = transcript_of(session, place.directory, place.environment)
        if not (transcript and _holds_a_conversation(transcript)):
            return {}
        files = (transcript, *(file for file in transcript.with_suffix("").rglob("*") if file.is_file()))
        named = {str(file.relative_to(transcript.parents[1])): file for file in files}
        return {name: file for name, file in named.items() if _belongs(name, session)}

    def destination(self, session: str, name: str, place: Place) -> Path:
        if not _belongs(name, session):
            raise ValueError(f"{name!r} is no file of the Claude Code session {session}")
        return _projects(place.directory, place.environment) / name

    def load(self, session: str, place: Place) -> None:
        """`--resume ID` finds the session under any folder's name."""

    def active_since(self, since: float, place: Place) -> set[str]:
        if place.environment.get("CLAUDE_CODE_SKIP_PROMPT_HISTORY"):
            raise OSError("Claude Code keeps no transcripts")
        files = written_since(since, _projects(place.directory, place.environment).glob("*/*.jsonl"))
        return {file.stem for file in files if any(mark in file.read_bytes() for mark in _SIGNS_OF_WORK)}


def transcript_of(session: str, directory: Path, environment: Mapping[str, str]) -> Path | None:
    if not compiled(r"[\w-]+").fullmatch(session):
        return None
    found = _projects(directory, environment).glob(f"*/{session}.jsonl")
    return max(found, key=lambda file: file.stat().st_mtime, default=None)


def _holds_a_conversation(transcript: Path) -> bool:
    """Claude saves its prompt about 100 ms late, and until then `--resume` fails."""
    with suppress(FileNotFoundError), transcript.open("rb") as file:
        return any(_MESSAGE in line.replace(b" ", b"") for line in file)
    return False


def used_by_last_process(transcript: Path) -> Usage | None:
    """On its way out, even after SIGTERM, Claude saves the session's totals. `None` if it could not."""
    with transcript.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        last = data.rfind(_SAVED_COST)
        if last < 0 or data.find(_NEW_PROMPT, last) >= 0:
            return None
        used = minus(_saved_at(data, last), _saved_at(data, data.rfind(_SAVED_COST, 0, last)))
        # A response under way is saved after the totals, which may then lack tokens that the events showed.
        return Usage(cost_usd=used.cost_usd) if data.find(b'"type":"assistant"', last) >= 0 else used


def error_behind(notice: Object, transcript: Path) -> str:
    """What the provider answered to the request whose retry this notice announced, if that is saved."""
    with transcript.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _RECENT_BYTES, 0))
        lines = file.read(_RECENT_BYTES).split(b"\n")
    retry = notice.get("attempt"), round(number_at(notice, "retry_delay_ms") or 0)
    for row in (parse_json(line) for line in reversed(lines) if _SAVED_ERROR in line):
        if (
            isinstance(row, dict)
            and (row.get("retryAttempt"), round(number_at(row, "retryInMs") or 0)) == retry
        ):
            return text_at(object_at(row, "error"), "message")
    return ""


def _saved_at(data: mmap.mmap, at: int) -> Usage:
    if at < 0:
        return Usage()
    data.seek(at + 1)
    return usage_of_models(object_at(parse_json(data.readline()), "modelUsage"))


def _belongs(name: str, session: str) -> bool:
    found = compiled(rf"{_PART}/([\w-]+)(?:\.jsonl|(?:/{_PART})+)").fullmatch(name)
    return found is not None and found[1] == session and session != "memory"


def _projects(directory: Path, environment: Mapping[str, str]) -> Path:
    return (
        directory / (environment.get("CLAUDE_CONFIG_DIR") or f"{home_of(environment)}/.claude") / "projects"
    )
