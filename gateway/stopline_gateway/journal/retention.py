"""Pruning what ended longer ago than `retention`."""

import asyncio
import contextlib
import time
from functools import partial

from sqlalchemy import Connection, delete, select

from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal.database import Database
from stopline_gateway.journal.tables import SPANS, events, idempotency_keys, relay_counts, run_counts, runs

_STEP = 200  # rows a transaction, so that live runs' events get their turn in between
_LONGEST_PAUSE = 60


async def keep_pruning(database: Database, retention: float) -> None:
    while True:
        cutoff = int(max(0, time.time() - retention) * 1_000_000)
        with contextlib.suppress(JournalUnavailableError):
            while await database.write(partial(_prune_some, cutoff=cutoff)):
                pass
        await asyncio.sleep(max(1, min(retention / 2, _LONGEST_PAUSE)))


def _prune_some(connection: Connection, _last_event: int, cutoff: int) -> bool:
    """Whether there may be more."""
    expired = select(runs.c.id).where(runs.c.created_at < cutoff, runs.c.ended_at < cutoff)
    old_runs = connection.scalars(expired.limit(_STEP)).all()
    for column in (events.c.run, idempotency_keys.c.run, runs.c.id):
        connection.execute(delete(column.table).where(column.in_(old_runs)))

    oldest = (
        select(events.c.id, events.c.at).where(events.c.run.is_(None)).order_by(events.c.run, events.c.id)
    )
    old_events = [row.id for row in connection.execute(oldest.limit(_STEP)) if row.at < cutoff]
    connection.execute(delete(events).where(events.c.id.in_(old_events)))

    for counts in (run_counts, relay_counts):
        early = counts.c.span.in_(SPANS) & (counts.c.bucket <= cutoff // 1_000_000)
        connection.execute(delete(counts).where(early, counts.c.last_at < cutoff))
    return _STEP in (len(old_runs), len(old_events))
