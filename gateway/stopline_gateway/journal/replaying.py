"""Writing into the journal the backlog that a gateway left on disk."""

import asyncio
import contextlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from stopline_gateway.journal import ownership
from stopline_gateway.journal.appending import Appended
from stopline_gateway.journal.backend import Backend, News
from stopline_gateway.journal.backlog_file import (
    EVENTS_SUFFIX,
    FILE_ERRORS,
    LeftBacklog,
    Writer,
    append_missing,
    left_files,
    read_left,
)
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.entries import Entry
from stopline_gateway.journal.journal import Journal
from stopline_gateway.logs import fields, log

_AT_ONCE = 200  # entries a transaction, so that other writers get their turns


async def replay_left_backlogs(journal: Journal, absent: Iterable[int]) -> bool:
    """Whether there was one. Do it before their runs are adopted, after which they can add nothing.

    A replay that is cut short, as by `JournalUnavailableError`, is safe to repeat.
    """
    found = False
    try:
        with contextlib.closing(left_files(journal.database.backend.name, EVENTS_SUFFIX, absent)) as files:
            for file in files:
                if left := await asyncio.to_thread(read_left, file):
                    await _replay(journal, left)
                    found = True
                    await asyncio.to_thread(Path(file.name).unlink, missing_ok=True)
    except FILE_ERRORS as error:
        log.warning("could not look for a saved backlog", extra=fields(reason=str(error)))
        return False
    return found


async def _replay(journal: Journal, left: LeftBacklog) -> None:
    backend, writer = journal.database.backend, left.writer
    written, lost = 0, set[str]()
    for start in range(0, len(left.entries), _AT_ONCE):
        entries = left.entries[start : start + _AT_ONCE]
        appended = await journal.database.write(partial(_append, backend, writer, entries))
        journal.tell_listeners(appended)
        journal.news[News.EVENTS].set()
        written, lost = written + len(appended.written), lost | appended.lost
    if left.stopped:
        replica = Replica(writer.owner, writer.machine)
        await journal.write(partial(ownership.release, backend=backend, replica=replica, keep=()))
    log.info("backlog.replayed", extra=fields(events=written, already_adopted=sorted(lost) or None))


def _append(
    backend: Backend, writer: Writer, entries: list[Entry], connection: Connection, last_event: int
) -> Appended:
    appended = append_missing(connection, last_event, entries, writer)
    backend.announce(connection, News.EVENTS, last_event + len(appended.written))
    return appended
