"""What a state folder says about its run, and that as bytes."""

import re
import zlib
from dataclasses import dataclass, field

import orjson

from stopline.runs.record import Record, ToolCall

COPY_NAME = r"session-[0-9a-f]{16}"
_FORMAT = 1
_SESSION_ID = r"\w[\w.:-]{0,200}"  # it becomes an argument and a part of a path
_LARGEST_COUNT = 1 << 53


class DamagedError(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class SessionCopy:
    """A masked copy of one of a session's files. Whatever follows `size` in it is an unfinished write."""

    name: str  # the agent's name for the file
    file: str
    size: int = 0
    checksum: int = 0
    source_size: int = 0  # how much of the agent's own file it covers
    source_sample: int = 0  # a checksum of the start and the end of that part


@dataclass(frozen=True, slots=True)
class SavedSession:
    agent: str | None  # a fallback's name; none for the run's own agent
    id: str
    copies: tuple[SessionCopy, ...] = ()


@dataclass(frozen=True, slots=True)
class SavedState:
    command: str  # a hash of the command and the prompt
    stdin: str  # a hash too
    stdin_ended: bool
    record: Record
    worked: bool  # if not, a fresh start loses nothing
    sessions: tuple[SavedSession, ...] = ()
    tree: dict[str, str] = field(default_factory=dict)
    earlier_calls: tuple[ToolCall, ...] = ()  # of the runs before the record's, for an agent that takes over

    @property
    def copies(self) -> list[SessionCopy]:
        return [copy for session in self.sessions for copy in session.copies]


def encode(state: SavedState) -> bytes:
    body = orjson.dumps(state, option=orjson.OPT_UTC_Z)
    return b'{"format":%d,"checksum":%d,"state":%b}\n' % (_FORMAT, zlib.crc32(body), body)


def decode(content: bytes) -> SavedState:
    from pydantic import TypeAdapter  # slow to load, and only a run that goes on needs it

    try:
        document = orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))
        version, checksum, body = document["format"], document["checksum"], orjson.dumps(document["state"])
    except (ValueError, KeyError, TypeError):
        raise DamagedError("it is not the JSON that stopline writes") from None
    if version != _FORMAT:
        raise DamagedError("another version of stopline wrote it")
    if checksum != zlib.crc32(body):
        raise DamagedError("its checksum is wrong")
    try:
        state = TypeAdapter(SavedState).validate_json(body)
    except ValueError:
        raise DamagedError("a field is missing or has the wrong type") from None
    _check(state)
    return state


def _check(state: SavedState) -> None:
    counts = [call.number for call in (*state.earlier_calls, *state.record.tool_calls)]
    counts += (size for copy in state.copies for size in (copy.size, copy.source_size))
    if not all(0 <= count < _LARGEST_COUNT for count in counts):
        raise DamagedError("a count in it is out of range")
    if not all(re.fullmatch(_SESSION_ID, session.id) for session in state.sessions):
        raise DamagedError("a session's id is not one")
    for copy in state.copies:
        outside = copy.name.startswith("/") or ".." in copy.name.split("/") or "\0" in copy.name
        if outside or not re.fullmatch(COPY_NAME, copy.file):
            raise DamagedError("it names a file that stopline did not write")
