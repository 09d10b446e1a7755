"""Copies a session's files into the state folder and back. All of it blocks."""

import os
import stat
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from stopline.jobs.state.folder import open_new, open_private
from stopline.jobs.state.saved import DamagedError, SessionCopy
from stopline.jobs.state.session_masking import masked
from stopline.redaction import Redactor

CHUNK = 1 << 18
SAMPLE = 4096


class SessionCopies:
    """A `.jsonl` file that has only grown costs only its new lines. Others are copied whole once changed."""

    def __init__(self, folder: Path, redactor: Redactor) -> None:
        self._folder, self._redactor = folder, redactor
        self._copies: dict[str, SessionCopy] = {}
        self._seen: dict[str, tuple[int, int, int]] = {}

    def update(self, sources: Mapping[str, Path]) -> tuple[SessionCopy, ...]:
        """A copy outlives its source, since a missing file may only be in the middle of a rewrite."""
        for name, source in sources.items():
            with suppress(FileNotFoundError), source.open("rb") as file:
                status = os.fstat(file.fileno())
                identity = status.st_ino, status.st_size, status.st_mtime_ns
                if self._seen.get(name) != identity or not self._intact(self._copies[name]):
                    self._copies[name] = self._copied(name, file)
                    self._seen[name] = identity
        self._copies = {name: copy for name, copy in self._copies.items() if self._intact(copy)}
        self._seen = {name: seen for name, seen in self._seen.items() if name in self._copies}
        return tuple(self._copies.values())

    def check(self, copy: SessionCopy) -> None:
        checksum = 0
        for chunk in self._stored(copy):
            checksum = zlib.crc32(chunk, checksum)
        if checksum != copy.checksum:
            raise DamagedError(f"the checksum of {copy.file} is wrong")

    def put_back(self, copy: SessionCopy, destination: Path) -> None:
        """The agent's own file stays if it holds all that the copy does: it may hold more, unmasked."""
        with suppress(FileNotFoundError), destination.open("rb") as own:
            if _continues(own, copy):
                self._copies[copy.name] = copy
                return
        destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = destination.with_name(f".{copy.file}")
        try:
            with open_new(draft) as file:
                file.writelines(self._stored(copy))
                file.flush()
                size = file.tell()
                sample = _sample(file, size)
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
        self._copies[copy.name] = replace(copy, source_size=size, source_sample=sample)

    def _intact(self, copy: SessionCopy) -> bool:
        with suppress(FileNotFoundError):
            return (self._folder / copy.file).stat().st_size >= copy.size
        return False

    def _can_grow(self, copy: SessionCopy) -> bool:
        """Writing to a file with a second name would change something outside the folder."""
        if not self._intact(copy):
            return False
        status = (self._folder / copy.file).lstat()
        return stat.S_ISREG(status.st_mode) and status.st_nlink == 1

    def _copied(self, name: str, source: IO[bytes]) -> SessionCopy:
        copy = self._copies.get(name)
        if not (copy and self._can_grow(copy) and _continues(source, copy)):
            # Under a new name, since the old file is still the one that the folder's state describes.
            copy = SessionCopy(name, f"session-{os.urandom(8).hex()}")
        size, checksum, covered = copy.size, copy.checksum, copy.source_size
        source.seek(covered)
        with open_private(self._folder / copy.file, "ab") as file:
            file.truncate(size)
            for lines in _whole_lines(source, with_unfinished=not _is_log(name)):
                piece = masked(name, lines, self._redactor)
                file.write(piece)
                size, checksum, covered = size + len(piece), zlib.crc32(piece, checksum), covered + len(lines)
            file.flush()
            os.fsync(file.fileno())
        return SessionCopy(name, copy.file, size, checksum, covered, _sample(source, covered))

    def _stored(self, copy: SessionCopy) -> Iterator[bytes]:
        path = self._folder / copy.file
        if path.is_symlink() or not path.is_file():
            raise DamagedError(f"{copy.file} is missing")
        if path.stat().st_size < copy.size:
            raise DamagedError(f"{copy.file} is cut short")
        with path.open("rb") as file:
            for position in range(0, copy.size, CHUNK):
                yield file.read(min(CHUNK, copy.size - position))


def _is_log(name: str) -> bool:
    return name.endswith(".jsonl")


def _continues(source: IO[bytes], copy: SessionCopy) -> bool:
    return _is_log(copy.name) and _sample(source, copy.source_size) == copy.source_sample


def _sample(file: IO[bytes], size: int) -> int:
    length = min(SAMPLE, size)
    return zlib.crc32(os.pread(file.fileno(), length, 0) + os.pread(file.fileno(), length, size - length))


def _whole_lines(file: IO[bytes], with_unfinished: bool) -> Iterable[bytes]:
    """A secret never spans two of these pieces."""
    while piece := file.read(CHUNK):
        if not piece.endswith(b"\n"):
            piece += file.readline()
        if not piece.endswith(b"\n"):  # the end for now, though the agent may write more at any time
            yield piece if with_unfinished else piece[: piece.rfind(b"\n") + 1]
            return
        yield piece
