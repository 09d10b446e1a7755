"""Counts of requests, tries and tokens, and stories, on their way to the journal once a second."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from datetime import UTC, datetime
from functools import cache, partial
from operator import add

from sqlalchemy import Connection, Table, TextClause, delete, text

from stopline.relay.events import RequestEnded, RequestOutcome, TryEnded
from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal.database import Database
from stopline_gateway.journal.tables import SPANS, relay_request_counts, relay_try_counts
from stopline_gateway.relay.model_names import ModelNames
from stopline_gateway.relay.saved_totals import Batch, save_batch, saved_batches
from stopline_gateway.relay.stories import Story, add_stories, has_story, prune_stories, story_of, went_wrong

WRITE_SECONDS = 1.0
PRUNE_SECONDS = 60.0
COUNTS_KEPT_SECONDS = 32 * 86400  # the longest window, and the day in which it starts
RECENT_STORIES = 5000
UNWRITTEN_STORIES = 20_000


class RelayTotals:
    def __init__(self, database: Database, names: ModelNames) -> None:
        self.recent: OrderedDict[str, Story] = OrderedDict()  # also of requests that were only diverted
        self.served_at: dict[tuple[str, str, str], float] = {}  # by upstream, key and model
        self.failed_at: dict[tuple[str, str, str], float] = {}  # and not by its caller's fault
        self._database = database
        self._names = names
        self._batch = Batch()
        self._unwritten: Batch | None = None
        self._writing = asyncio.Lock()

    def count(self, request: RequestEnded) -> None:
        batch, name, minute = self._batch, self._names.name, _minute()
        succeeded = request.outcome is RequestOutcome.SUCCEEDED
        model = name(request.upstream, request.model, served=succeeded)
        cell = (minute, request.upstream, request.key, model, request.caller, request.outcome)
        sums = batch.requests.get(cell) or batch.requests.setdefault(cell, [0, 0])
        sums[0] += 1
        sums[1] += request.diverted
        gave_up = request.outcome is RequestOutcome.GAVE_UP
        for one in request.tries:
            self.count_try(one, served=succeeded and one.verdict is None, gave_up=gave_up)
        if (wrong := went_wrong(request)) or request.diverted or request.skipped:
            story = self.recent[request.id] = story_of(request, self._names)
            if len(self.recent) > RECENT_STORIES:
                self.recent.popitem(last=False)
            if wrong and len(batch.stories) < UNWRITTEN_STORIES:
                batch.stories.append(story)

    def count_try(self, one: TryEnded, *, served: bool, gave_up: bool = False) -> None:
        tries, model = self._batch.tries, self._names.name(one.upstream, one.model, served=served)
        if served:
            self.served_at[one.upstream, one.key, model] = one.started
        elif not one.callers_fault and (one.verdict or gave_up):
            self.failed_at[one.upstream, one.key, model] = one.started
        place = (_minute(), one.upstream, one.key, model, one.caller)
        sums = tries.get(place) or tries.setdefault(place, [0] * 6)
        sums[:] = map(add, sums, (1, one.verdict is not None, *one.tokens))

    async def keep_writing(self) -> None:
        prune_at, caught_up = 0.0, False
        while True:
            caught_up = caught_up or await asyncio.shield(self._write_saved())
            await asyncio.sleep(WRITE_SECONDS)
            if await self.write() and time.monotonic() > prune_at:
                prune_at = time.monotonic() + PRUNE_SECONDS
                with contextlib.suppress(JournalUnavailableError):
                    await self._database.write(_prune)

    def save(self) -> None:
        """For a gateway that stops, after its last `write`."""
        for batch in (self._unwritten, self._batch):
            if batch and (batch.requests or batch.tries):
                save_batch(self._database.backend.name, batch)

    async def _write_saved(self) -> bool:
        async with self._writing:
            try:
                with contextlib.closing(saved_batches(self._database.backend.name)) as batches:
                    for batch in batches:
                        await self._database.write(partial(_add, batch=batch, again=True))
            except JournalUnavailableError:
                return False
            return True

    async def write(self) -> bool:
        """Whether anything was written. What the journal does not take is kept for the next time."""
        return await asyncio.shield(self._write())  # cancelled midway, it could not tell what was written

    async def _write(self) -> bool:
        async with self._writing:
            try:
                if self._unwritten:
                    await self._database.write(partial(_add, batch=self._unwritten, again=True))
                    self._unwritten = None
                if not (self._batch.requests or self._batch.tries):
                    return False
                self._unwritten, self._batch = self._batch, Batch()
                await self._database.write(partial(_add, batch=self._unwritten, again=False))
            except JournalUnavailableError:
                return False
            self._unwritten = None
            return True


def _minute() -> int:
    return int(time.time()) // 60 * 60


def _add(connection: Connection, _last_event: int, batch: Batch, again: bool) -> None:
    if again and batch.stories and has_story(connection, batch.stories[0].id):
        return  # the commit went through, and only the word of it was lost
    for table, cells in ((relay_request_counts, batch.requests), (relay_try_counts, batch.tries)):
        names = table.c.keys()
        rows = [
            dict(zip(names, (span, int(minute) // span * span, *key, *sums), strict=True))
            for (minute, *key), sums in cells.items()
            for span in SPANS
        ]
        if rows:
            connection.execute(_upsert(table), rows)
    add_stories(connection, batch.stories)


@cache
def _upsert(table: Table) -> TextClause:
    """Both databases read this alike, whereas SQLAlchemy has a construct for each."""
    names, key = table.c.keys(), table.primary_key.columns.keys()
    sums = ", ".join(f"{name} = old.{name} + excluded.{name}" for name in names if name not in key)
    return text(
        f"INSERT INTO {table.name} AS old ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {sums}"
    )


def _prune(connection: Connection, _last_event: int) -> None:
    now = datetime.now(UTC)
    prune_stories(connection, now)
    for table in (relay_request_counts, relay_try_counts):
        old = table.c.span.in_(SPANS) & (table.c.bucket < int(now.timestamp()) - COUNTS_KEPT_SECONDS)
        connection.execute(delete(table).where(old))
