"""Pruning what ended longer ago than `retention`, and the prompts that were kept for a week."""

import asyncio
import math
import time
from collections.abc import Collection, Sequence
from functools import partial

from sqlalchemy import Connection, delete, select, text

from stopline.runs.record import Surface
from stopline_gateway.contract import RECORD
from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal import tables
from stopline_gateway.journal.database import Database
from stopline_gateway.journal.tables import SPANS, events, kept_tasks, relay_stories, runs

KEPT_SECONDS = 7 * 86400
_STEP = 200  # rows a transaction, so that live runs' events get their turn in between
_NOTE_OLD_SESSION = text("INSERT INTO old_sessions VALUES (:agent, :session) ON CONFLICT DO NOTHING")


async def prune(database: Database, retention: float, servers: Collection[str]) -> None:
    """`servers` are the agents whose sessions are to go with their runs."""
    now = time.time()
    steps = [partial(_prune_tasks, cutoff=_stored(now - KEPT_SECONDS))]
    if math.isfinite(retention):
        cutoff = _stored(now - retention)
        steps += [partial(_prune_runs, cutoff=cutoff, servers=servers), partial(_prune_rest, cutoff=cutoff)]
    for step in steps:
        size, pruned = _STEP, _STEP
        while pruned >= size:
            try:
                pruned = await database.write(partial(step, size=size))
            except JournalUnavailableError:  # on a full disk, even deleting needs room
                if size == 1:
                    raise
                size = pruned = size // 8 or 1
                await asyncio.to_thread(database.backend.make_room)
            if size < _STEP:
                await asyncio.to_thread(database.backend.give_back_space)
    await asyncio.to_thread(database.backend.give_back_space)
    await asyncio.to_thread(database.backend.reserve_room)


def _stored(seconds: float) -> int:
    return int(max(0, seconds) * 1_000_000)


def _prune_tasks(connection: Connection, _last_event: int, cutoff: int, size: int) -> int:
    old = select(kept_tasks.c.run).where(kept_tasks.c.ended_at < cutoff).limit(size)
    return connection.execute(delete(kept_tasks).where(kept_tasks.c.run.in_(old))).rowcount


def _prune_runs(
    connection: Connection, _last_event: int, cutoff: int, size: int, servers: Collection[str]
) -> int:
    expired = select(runs.c.id).where(runs.c.ended_at < cutoff).order_by(runs.c.ended_at)
    old = connection.scalars(expired.limit(size)).all()
    if old:
        sessions = _sessions_of(connection, old, servers) if servers else []
        for table in (events, tables.idempotency_keys, tables.run_metadata, kept_tasks):
            connection.execute(delete(table).where(table.c.run.in_(old)))
        connection.execute(delete(runs).where(runs.c.id.in_(old)))
        for agent, session in sessions:  # one that a later run went on in goes with that run
            if not connection.scalar(select(runs.c.id).where(runs.c.session == session).limit(1)):
                connection.execute(_NOTE_OLD_SESSION, {"agent": agent, "session": session})
    return len(old)


def _sessions_of(
    connection: Connection, among: Sequence[str], servers: Collection[str]
) -> list[tuple[str, str]]:
    """With the agent that each belongs to. Earlier events too: a run that was queued again had others."""
    ours = select(runs.c.id, runs.c.agent, runs.c.session).where(runs.c.id.in_(among))
    found = connection.execute(ours.where(runs.c.surface == Surface.GATEWAY.value)).all()
    sessions = {(row.agent, row.session) for row in found}
    ends = select(events.c.record).where(events.c.run.in_([row.id for row in found]))
    for written in connection.scalars(ends.where(events.c.type == "attempt.ended")):
        record = RECORD.validate_json(written)
        attempt = record.attempts[-1]
        sessions.add(((attempt.changed and attempt.changed.agent) or record.agent, attempt.session))
    return [(agent, session) for agent, session in sessions if session and agent in servers]


def _prune_rest(connection: Connection, _last_event: int, cutoff: int, size: int) -> int:
    oldest = (
        select(events.c.id, events.c.at).where(events.c.run.is_(None)).order_by(events.c.run, events.c.id)
    )
    old_events = [row.id for row in connection.execute(oldest.limit(size)) if row.at < cutoff]
    connection.execute(delete(events).where(events.c.id.in_(old_events)))
    old_stories = select(relay_stories.c.id).where(relay_stories.c.at < cutoff).limit(size)
    stories = connection.execute(delete(relay_stories).where(relay_stories.c.id.in_(old_stories))).rowcount

    second = cutoff // 1_000_000
    for counts in (
        tables.run_counts,
        tables.relay_counts,
        tables.relay_request_counts,
        tables.relay_try_counts,
    ):
        cell = counts.c
        over = cell.last_at < cutoff if "last_at" in cell else cell.bucket + cell.span <= second
        connection.execute(delete(counts).where(cell.span.in_(SPANS), cell.bucket <= second, over))
    return max(len(old_events), stories)
