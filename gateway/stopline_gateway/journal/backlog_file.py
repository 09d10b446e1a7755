"""The backlog's copy on disk, which outlasts a restart while the journal cannot be written.

A file is JSON lines: its writer, then entries, and `true` once the writer has stopped its processes.
The writer holds a lock on it for as long as it lives.
"""

import contextlib
import fcntl
import hashlib
import os
import threading
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, select

from stopline_gateway.config.defaults import state_directory
from stopline_gateway.contract import EVENT, RECORD
from stopline_gateway.journal.appending import Appended, append
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.entries import Entry, StoredEvent
from stopline_gateway.journal.tables import events
from stopline_gateway.logs import fields, log

EVENTS_SUFFIX = ".jsonl"
FILE_ERRORS = (OSError, RuntimeError)  # the second if there is no home folder


class Writer(NamedTuple):
    owner: int
    machine: str


class LeftBacklog(NamedTuple):
    writer: Writer
    entries: list[Entry]
    stopped: bool


class BacklogFile:
    """Its methods block, and may be called from any thread."""

    def __init__(self, journal_name: str, writer: Writer) -> None:
        self._journal_name = journal_name
        self._writer = writer
        self._file: BinaryIO | None = None
        self._size = 0  # of its whole lines
        self._failed = False
        self._lock = threading.Lock()

    @property
    def in_use(self) -> bool:
        return self._failed or self._file is not None

    def save(self, entries: Sequence[Entry], *, last: bool = False) -> None:
        """Add those that it does not hold yet.

        After a failure it waits for the `last` call, so as not to take the room that pruning frees.
        """
        with self._lock:
            new = [entry for entry in entries if not entry.saved]
            if not (last or (new and not self._failed)):
                return
            try:
                descriptor = self._opened().fileno()
                if not self._size:
                    self._add(descriptor, list(self._writer))
                for entry in new:
                    self._add(descriptor, [list(entry.row), entry.cell, entry.count])
                    entry.saved = True
                if last:
                    self._add(descriptor, True)
                    log.warning("backlog.saved", extra=fields(events=len(entries), file=self._opened().name))
                os.fsync(descriptor)
            except FILE_ERRORS as error:
                self._failed = True
                log.error("the backlog cannot be saved to disk", extra=fields(reason=str(error)))

    def discard(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            file, self._file, self._size, self._failed = self._file, None, 0, False
            if file:
                with file:
                    Path(file.name).unlink()

    def _opened(self) -> BinaryIO:
        if not self._file:
            self._file = new_file(self._journal_name, f"{self._writer.owner}{EVENTS_SUFFIX}")
        return self._file

    def _add(self, descriptor: int, value: object) -> None:
        line, written = orjson.dumps(value) + b"\n", 0
        while written < len(line):  # over whatever a full disk has left of it
            written += os.pwrite(descriptor, line[written:], self._size + written)
        self._size += written


def new_file(journal_name: str, name: str) -> BinaryIO:
    """It is private, and locked until it is closed."""
    folder = _folder(journal_name)
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = open(str(folder / name), "wb", opener=partial(os.open, mode=0o600))  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def left_files(journal_name: str, suffix: str, owners: Iterable[int] = ()) -> Generator[BinaryIO, None, None]:
    """The files of gateways that are gone, each locked until the next is asked for.

    Those of `owners` are found even if the journal had another address then, as before a failover.
    """
    folder = _folder(journal_name)
    moved = (path for owner in owners for path in folder.parent.glob(f"backlog-*/{owner}{suffix}"))
    for path in sorted({*folder.glob(f"*{suffix}"), *moved}):
        with contextlib.suppress(BlockingIOError, FileNotFoundError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:  # or another gateway has just finished with it
                yield file


def read_left(file: BinaryIO) -> LeftBacklog | None:
    """As far as it is whole, since a crash may have cut its last line."""
    left = None
    saved_entry = TypeAdapter(tuple[StoredEvent, tuple[str, ...], int])
    with contextlib.suppress(ValidationError):
        left = LeftBacklog(TypeAdapter(Writer).validate_json(file.readline()), [], stopped=False)
        for line in file:
            if line == b"true\n":
                return left._replace(stopped=True)
            left.entries.append(_entry(*saved_entry.validate_json(line)))
    return left


def append_missing(
    connection: Connection, last_event: int, entries: Sequence[Entry], writer: Writer
) -> Appended:
    """Write those that the journal lacks, as their writer would have.

    An event's data holds its run and its microsecond, so it names the event.
    """
    stored: set[str] = set()
    for run in {entry.row.run for entry in entries}:
        times = [entry.row.at for entry in entries if entry.row.run == run]
        theirs = select(events.c.data).where(events.c.run == run, events.c.at.in_(times))
        stored.update(connection.scalars(theirs))
    missing = [entry for entry in entries if entry.row.data not in stored]
    return append(connection, last_event, missing, Replica(writer.owner, writer.machine))


def _entry(row: StoredEvent, cell: tuple[str, ...], count: int) -> Entry:
    record = RECORD.validate_json(row.record) if row.record else None
    event = replace(EVENT.validate_json(row.data), record=record) if row.run else None
    return Entry(event, row, record, cell=cell, count=count)


def _folder(journal_name: str) -> Path:
    """Gateways of different journals may share a state folder."""
    return state_directory() / f"backlog-{hashlib.sha256(os.fsencode(journal_name)).hexdigest()[:12]}"
