"""Reading the journal."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, literal, select, tuple_

from stopline.runs.events import EventType
from stopline.runs.record import State
from stopline_gateway.journal.entries import Duplicate, StoredEvent
from stopline_gateway.journal.tables import events, head, idempotency_keys, jobs, microseconds, runs

ACTIVE = "active"
_PAGE_EVENTS = 500
_PAGE_CHARACTERS = 4_000_000

_WITH_RECORDS = runs.join(events, events.c.id == runs.c.record_event)
_STANDING = (
    select(runs.c.state, events.c.record, runs.c.record_event)
    .select_from(_WITH_RECORDS)
    .where(runs.c.id == bindparam("run"))
)


class Standing(NamedTuple):
    final: bool
    record: str  # as JSON
    event: int  # the one that it came with


class Position(NamedTuple):
    """A run's place in the list."""

    created_at: int
    id: str


class RunFilter(NamedTuple):
    state: str | None = None
    label: str | None = None
    agent: str | None = None
    surface: str | None = None
    text: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def last_event(connection: Connection) -> int:
    return int(connection.execute(select(head.c.last_event)).scalar_one())


def standing_of(connection: Connection, run: str) -> Standing | None:
    row = connection.execute(_STANDING, {"run": run}).first()
    return Standing(State(row.state).final, row.record, row.record_event) if row else None


def record_of(connection: Connection, run: str) -> str | None:
    standing = standing_of(connection, run)
    return standing.record if standing else None


def run_with_key(connection: Connection, key: str) -> Duplicate | None:
    row = connection.execute(select(idempotency_keys).where(idempotency_keys.c.key == key)).first()
    return Duplicate(row.run, row.request) if row else None


def list_runs(
    connection: Connection, wanted: RunFilter, before: Position | None, limit: int
) -> list[tuple[Position, str]]:
    """Newest first, each with its record."""
    page = select(runs.c.created_at, runs.c.id, runs.c.record_event)
    if wanted.state in (ACTIVE, State.QUEUED, State.RUNNING):
        page = page.where(runs.c.id.in_(select(jobs.c.run)))  # few, whatever the other filters match
    for name in ("state", "label", "agent", "surface"):
        if (value := getattr(wanted, name)) is not None and (name, value) != ("state", ACTIVE):
            page = page.where(runs.c[name] == value)
    if wanted.text:
        page = page.where(runs.c.search.contains(wanted.text.casefold(), autoescape=True))
    if wanted.since:
        page = page.where(runs.c.created_at >= microseconds(wanted.since))
    if wanted.until:
        page = page.where(runs.c.created_at < microseconds(wanted.until))
    if before:
        page = page.where(tuple_(runs.c.created_at, runs.c.id) < tuple_(*map(literal, before)))
    found = page.order_by(runs.c.created_at.desc(), runs.c.id.desc()).limit(limit).subquery()
    rows = connection.execute(
        select(found.c.created_at, found.c.id, events.c.record)
        .join(events, events.c.id == found.c.record_event)
        .order_by(found.c.created_at.desc(), found.c.id.desc())
    )
    return [(Position(row.created_at, row.id), row.record) for row in rows]


def active_runs(connection: Connection) -> Counter[tuple[str, str]]:
    """By agent and state, across replicas."""
    counted = select(jobs.c.agent, runs.c.state, func.count()).join(runs, runs.c.id == jobs.c.run)
    rows = connection.execute(counted.group_by(jobs.c.agent, runs.c.state))
    return Counter({(agent, state): number for agent, state, number in rows})


def events_after(
    connection: Connection, after: int, up_to: int | None = None, run: str | None = None, answers: bool = True
) -> list[StoredEvent]:
    """The next few, oldest first. None are left once it gives none."""
    query = select(events).where(events.c.id > after).order_by(events.c.id).limit(_PAGE_EVENTS)
    if up_to is not None:
        query = query.where(events.c.id <= up_to)
    if run is not None:
        query = query.where(events.c.run == run)
    if not answers:
        query = query.where(events.c.type != EventType.ANSWER)
    page, size = [], 0
    with connection.execute(query) as rows:
        for row in rows:
            page.append(StoredEvent(*row))
            size += len(row.data) + len(row.record or "")
            if size > _PAGE_CHARACTERS:
                break
    return page


def relay_events(
    connection: Connection, upstream: str | None, before: int | None, limit: int
) -> list[StoredEvent]:
    """Newest first."""
    query = select(events).where(events.c.run.is_(None))
    if upstream is not None:
        query = query.where(events.c.upstream == upstream)
    if before is not None:
        query = query.where(events.c.id < before)
    query = query.order_by(events.c.run.desc(), events.c.id.desc()).limit(limit)  # the index's own order
    return [StoredEvent(*row) for row in connection.execute(query)]
