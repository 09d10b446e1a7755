"""Where Gemini CLI keeps its sessions, and how a stopped one is kept whole (checked against 0.72.0)."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from stopline.agents.gemini.settings import gemini_home
from stopline.agents.gemini.tools import GeminiToolCalls
from stopline.agents.growing_file import GrowingFile
from stopline.agents.session_files import Place, written_since
from stopline.json_values import object_at, parse_json, text_at
from stopline.patterns import compiled

FOLDERS = (".gemini/tmp", ".cache/.gemini/tmp")  # the second in its sandbox on macOS
SESSION_ID = r"[\w-]{1,100}"
PROMPT_RECORD = r'\{"id":"[^"]*","timestamp":"([^"]*)","type":"user"'


def session_file(session: str, environment: Mapping[str, str], directory: str | Path) -> Path | None:
    """Each project has a folder. A file's name holds only the start of its session's id."""
    if not compiled(SESSION_ID).fullmatch(session):
        return None
    home = Path(directory, gemini_home(environment))
    named = (
        file for folder in FOLDERS for file in home.glob(f"{folder}/*/chats/session-*-{session[:8]}.jsonl")
    )
    files = [file for file in named if text_at(_first_record(file), "sessionId") == session]
    return max(files, key=lambda file: file.stat().st_mtime, default=None)


def restore_erased_turn(file: Path) -> None:
    """On SIGTERM or SIGINT, Gemini appends a record that erases its whole turn, tool calls and all.

    A resumed session would then run those tools again. A prompt that got no response stays erased.
    """
    data = file.read_bytes()
    end = len(data.rstrip(b"\n"))
    while end > 0:
        start = data.rfind(b"\n", 0, end) + 1
        if not data.startswith(b'{"$', start):  # a message, so nothing was erased after it
            return
        if (first := _first_erased(data[start:end])) and b'"toolCalls"' in data.partition(first)[2]:
            os.truncate(file, start)
        end = start - 1


def _first_erased(line: bytes) -> bytes:
    record = parse_json(line)
    removed = object_at(record, "$patch").get("removeIds")
    first = str(removed[0]) if isinstance(removed, list) and removed else text_at(record, "$rewindTo")
    return first.encode(errors="replace")


def _first_record(file: Path) -> object:
    with file.open("rb") as lines:
        return parse_json(lines.readline(1 << 16))


class SessionReader:
    """Reads what is added to a session's file, and the files of the subagents that it starts."""

    def __init__(self, file: Path, session: str) -> None:
        self._own = GrowingFile(file, from_end=True)
        self._folder = file.with_name(session)
        self._earlier = set(self._folder.glob("*.jsonl"))
        self._subagents: dict[Path, GrowingFile] = {}

    def read(self, calls: GeminiToolCalls) -> bool:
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

    def has_prompt_since(self, timestamp: str) -> bool:
        """Gemini saves a prompt unless it overflows the context. It deletes a new session that has none."""
        with suppress(FileNotFoundError), self._own.path.open("rb") as lines:
            prompts = filter(
                None, (compiled(PROMPT_RECORD).match(line[:200].decode("latin-1")) for line in lines)
            )
            return any(prompt[1] >= timestamp for prompt in prompts)
        return False


class GeminiSessions:
    def find(self, session: str, place: Place) -> Mapping[str, Path]:
        file = session_file(session, place.environment, place.directory)
        return {file.name: file} if file else {}

    def destination(self, session: str, name: str, place: Place) -> Path:
        named = compiled(r"session-[\dT-]{1,30}-([\w-]{1,8})\.jsonl").fullmatch(name)
        if not named or named[1] != session[:8]:
            raise ValueError(f"{name} is not the file of Gemini CLI's session {session}")
        return _project_folder(place) / "chats" / name

    def load(self, session: str, place: Place) -> None:
        """Gemini takes over a folder whose `.project_root` names its directory."""
        (_project_folder(place) / ".project_root").write_text(str(place.directory.resolve()))

    def active_since(self, since: float, place: Place) -> set[str]:
        home = Path(place.directory, gemini_home(place.environment))
        files = (file for folder in FOLDERS for file in home.glob(f"{folder}/*/chats/session-*"))
        return {text_at(_first_record(file), "sessionId") for file in written_since(since, files)}


def _project_folder(place: Place) -> Path:
    """The one that Gemini has for this directory, or else a new one."""
    projects, root = (
        Path(place.directory, gemini_home(place.environment), FOLDERS[0]),
        place.directory.resolve(),
    )
    for marker in projects.glob("*/.project_root"):
        if marker.read_text(errors="replace").strip() == str(root):
            return marker.parent
    from hashlib import sha256

    return projects / f"project-{sha256(os.fsencode(root)).hexdigest()[:12]}"
