"""The journal as the rest of the gateway uses it: take events, commit them in batches, then tell."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from stopline.runs.events import RunEvent
from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal import queries
from stopline_gateway.journal.appending import Appended, append, was_committed
from stopline_gateway.journal.backend import News
from stopline_gateway.journal.backlog import Backlog
from stopline_gateway.journal.backlog_file import BacklogFile, Writer
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.database import Database
from stopline_gateway.journal.entries import Duplicate, Entry, Opening, relay_entry, run_entry
from stopline_gateway.journal.feed import Feed
from stopline_gateway.logs import fields, log

T = TypeVar("T")

_RETRY_PAUSE = 0.25
_OVERDUE_SECONDS = 1  # for a commit, after which the database may be hanging
_UNWRITTEN_NOTES = 10_000
_HEARTBEAT = 15


class Journal:
    """The sink of every run on this replica."""

    def __init__(self, database: Database, feed: Feed) -> None:
        self.database = database
        self.feed = feed
        self.replica = Replica(secrets.randbits(31), database.backend.machine)  # the runner adds its limits
        self.listeners: list[Callable[[object], None]] = []
        self.commit_listeners: list[Callable[[float, bool], None]] = []
        self.on_lost: Callable[[str], None] = lambda run: None
        self.news = {news: asyncio.Event() for news in News}
        self._failure: str | None = None
        self._backlog = Backlog()
        self._batch: list[Entry] = []
        self._overdue_at = 0.0
        self._file = BacklogFile(database.backend.name, Writer(self.replica.owner, self.replica.machine))
        self._distant_waiters: set[object] = set()  # for the ends of runs that another replica may carry
        self._unanswered: Appended | None = None  # sent to commit, with no word on how that went

    @property
    def failing(self) -> bool:
        return self._failure is not None

    @property
    def backlog(self) -> int:
        return len(self._backlog) + len(self._batch)

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await self.database.read(query)

    async def search(self, query: Callable[[Connection], T]) -> T:
        return await self.database.search(query)

    async def write(self, change: Callable[[Connection], T]) -> T:
        """Change something other than the events."""
        return await self.database.write(lambda connection, _: change(connection))

    def emit(self, event: RunEvent, caller: str | None = None) -> None:
        self._backlog.add_event(event, caller)

    async def flush(self) -> None:
        last = self._backlog.last() or next((e for e in reversed(self._batch) if not e.opening), None)
        if last:
            await asyncio.shield(_settled(last))

    def note(self, type: str, upstream: str, at: datetime, event: object) -> None:
        """Take an event of the relay, which never waits for the journal."""
        if len(self._backlog) < _UNWRITTEN_NOTES:
            self._backlog.add(relay_entry(type, upstream, at, event))

    async def open_run(self, event: RunEvent, opening: Opening) -> Duplicate | bool:
        """Commit a run's first event, unless its id or key is taken. True if it is ours to start now.

        Raises `BusyError` or `ConflictError` if the journal refuses it.
        """
        if self._failure is not None:
            raise JournalUnavailableError(self._failure)
        entry = run_entry(event, opening)
        self._backlog.add(entry)
        await asyncio.shield(_settled(entry))
        if isinstance(entry.refusal, Exception):
            raise entry.refusal
        return entry.refusal or entry.started

    async def final_record(self, run: str, carrier: asyncio.Task[None] | None = None) -> str | None:
        """Wait for a run's end, on any replica. `None` if this gateway stops first.

        `carrier` is the task that has the run here, if its end is still to be written.
        """
        with self.feed.ending(run) as ending, contextlib.ExitStack() as stack:
            if carrier:
                either: list[asyncio.Future[Any]] = [ending, carrier]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if ending.done():
                    return ending.result()
            self._distant_waiters.add(ending)
            stack.callback(self._distant_waiters.remove, ending)
            with contextlib.suppress(JournalUnavailableError):
                standing = await self.read(partial(queries.standing_of, run=run))
                if standing and standing.final:
                    return standing.record
            return await ending

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_writing())
            tasks.create_task(self._keep_saving())
            tasks.create_task(self._keep_following())
            tasks.create_task(self.database.backend.attend(self.replica.owner, self._hear))
            while True:
                await asyncio.sleep(_HEARTBEAT)
                self.feed.heartbeat()

    def save_backlog(self) -> None:
        """The last thing that a gateway does, once its tasks and their processes have stopped."""
        self._backlog.close_answers()
        if unwritten := self._unwritten():
            self.database.backend.make_room()
            self._file.save(unwritten, last=True)
        else:
            self._file.discard()

    def tell_listeners(self, appended: Appended) -> None:
        for entry in appended.written:
            _call(self.listeners, entry.event)

    def _unwritten(self) -> list[Entry]:
        """Openings are left out, since their callers have not been told yes."""
        return [entry for entry in (*self._batch, *self._backlog) if not entry.opening]

    @property
    def _following(self) -> bool:
        """Reading the other replicas' events costs more than all other coordination, so it needs a reason."""
        return bool(self._distant_waiters) or not self.feed.idle

    def _hear(self, news: News, last_event: int) -> None:
        if not last_event or (self._following and last_event > self.feed.head):
            self.news[news].set()
        else:
            self._skip_to(last_event)

    def _skip_to(self, last_event: int) -> None:
        if not self._batch:  # whose events may be among those, and are still to be published
            self.feed.head = max(last_event, self.feed.head)

    async def _keep_following(self) -> None:
        """Publish what other replicas commit."""
        while True:
            await self.news[News.EVENTS].wait()
            self.news[News.EVENTS].clear()
            with contextlib.suppress(JournalUnavailableError):
                head = await self.read(queries.last_event)
                while self._following and self.feed.head < head:
                    page = await self.read(partial(queries.events_after, after=self.feed.head))
                    self.feed.publish(page)
                    self.feed.head = self.feed.head if page else max(head, self.feed.head)  # they were pruned
                self._skip_to(head)

    async def _keep_writing(self) -> None:
        while True:
            self._batch = await self._backlog.take()
            self._overdue_at = time.monotonic() + _OVERDUE_SECONDS
            self._tell(await self._commit())  # no local keeps the batch while we wait for the next

    async def _keep_saving(self) -> None:
        """A task of its own, since a database that hangs never returns to the writer."""
        while True:
            await asyncio.sleep(_RETRY_PAUSE)
            if self.failing or (self._batch and time.monotonic() > self._overdue_at):
                await asyncio.to_thread(self._file.save, self._unwritten())
            elif self._file.in_use and not any(entry.saved for entry in self._unwritten()):
                self._file.discard()

    async def _commit(self) -> Appended:
        """Try until it works. The first failure may be only a stale connection."""
        first = True
        while True:
            started = time.monotonic()
            try:
                appended = await self.database.write(self._append)
            except JournalUnavailableError as error:
                _call(self.commit_listeners, time.monotonic() - started, False)
                if not self.database.backend.shared:
                    self._unanswered = None  # only a network can lose the answer to a commit
                if not first:
                    self._fail(error)
                    await asyncio.sleep(_RETRY_PAUSE)
                first = False
            else:
                _call(self.commit_listeners, time.monotonic() - started, True)
                if self._failure is not None:
                    log.info("the journal can be written again")
                self._failure = self._unanswered = None
                return appended

    def _append(self, connection: Connection, last_event: int) -> Appended:
        if self._unanswered and was_committed(connection, self._unanswered):
            return self._unanswered
        self._unanswered = None
        appended = append(connection, last_event, self._batch, self.replica)
        self.database.backend.announce(connection, News.EVENTS, last_event + len(appended.written))
        self._unanswered = appended
        return appended

    def _fail(self, error: JournalUnavailableError) -> None:
        """Refuse the new runs that surely are not written. All other entries wait their turn."""
        if self._failure is None:
            log.error("the journal cannot be written: new runs are refused", extra=fields(reason=str(error)))
        self._failure = str(error)
        refused = self._backlog.take_openings()
        if not self._unanswered:
            refused += [entry for entry in self._batch if entry.opening]
            self._batch = [entry for entry in self._batch if not entry.opening]
        for entry in refused:
            _settled(entry).set_exception(JournalUnavailableError(self._failure))

    def _tell(self, appended: Appended) -> None:
        batch, self._batch = self._batch, []
        for run in appended.lost:
            self.on_lost(run)
        rows = list(appended.written.values())
        if rows and not self._following:
            self._skip_to(rows[0].id - 1)
        if rows and rows[0].id <= self.feed.head + 1:
            self.feed.publish(rows)
        elif rows:  # the gap before them must be read first
            self.news[News.EVENTS].set()
        self.tell_listeners(appended)
        for entry in batch:
            entry.refusal = appended.admitted.refused.get(entry)
            entry.started = entry.row.run in appended.admitted.started
            if entry.settled:
                entry.settled.set_result(None)


def _settled(entry: Entry) -> asyncio.Future[None]:
    entry.settled = entry.settled or asyncio.get_running_loop().create_future()
    return entry.settled


def _call(listeners: Iterable[Callable[..., None]], *arguments: object) -> None:
    for listener in listeners:
        try:
            listener(*arguments)
        except Exception:  # a fault in a metric must not stop the journal
            log.exception("a listener on the journal failed")
