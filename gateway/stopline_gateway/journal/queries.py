"""Reading the journal."""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, bindparam, func, literal, select, tuple_

from stopline.runs.events import EventType
from stopline.runs.record import State
from stopline_gateway.journal.entries import Duplicate, StoredEvent
from stopline_gateway.journal.tables import events, head, idempotency_keys, jobs, microseconds, runs

ACTIVE = "active"
_PAGE_EVENTS = 500
_PAGE_CHARACTERS = 4_000_000
_EVENT_PAGE_CHARACTERS = 250_000  # each subscriber that is catching up holds one page
_FETCHED_ROWS = 25

_EVENTS = select(*(events.c[name] for name in StoredEvent._fields))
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
) -> tuple[list[str], Position | None]:
    """Brief records, newest first, and where the page ended if more may follow."""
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
    found = page.order_by(runs.c.created_at.desc(), runs.c.id.desc()).limit(limit + 1).subquery()
    rows, cut = _first_rows(
        connection,
        select(found.c.created_at, found.c.id, func.coalesce(events.c.brief, events.c.record).label("record"))
        .join(events, events.c.id == found.c.record_event)
        .order_by(found.c.created_at.desc(), found.c.id.desc()),
        limit,
    )
    return [row.record for row in rows], Position(rows[-1].created_at, rows[-1].id) if cut else None


def _first_rows(
    connection: Connection, query: Select[Any], limit: int, characters: int = _PAGE_CHARACTERS
) -> tuple[list[Row[Any]], bool]:
    """As many as make a page, and whether any were left. A single record may take megabytes."""
    page: list[Row[Any]] = []
    size = 0
    # Without yield_per, PostgreSQL's driver loads every row before it gives the first.
    with connection.execute(query, execution_options={"yield_per": _FETCHED_ROWS}) as rows:
        for row in iter(rows.fetchone, None):
            if len(page) == limit or size > characters:
                return page, True
            page.append(row)
            size += sum(len(value) for value in row if isinstance(value, str))
    return page, False


def active_runs(connection: Connection) -> Counter[tuple[str, str]]:
    """By agent and state, across replicas."""
    counted = select(jobs.c.agent, runs.c.state, func.count()).join(runs, runs.c.id == jobs.c.run)
    rows = connection.execute(counted.group_by(jobs.c.agent, runs.c.state))
    return Counter({(agent, state): number for agent, state, number in rows})


def events_after(
    connection: Connection, after: int, up_to: int | None = None, run: str | None = None, answers: bool = True
) -> list[StoredEvent]:
    """The next few, oldest first. None are left once it gives none."""
    query = _EVENTS.where(events.c.id > after).order_by(events.c.id).limit(_PAGE_EVENTS)
    if up_to is not None:
        query = query.where(events.c.id <= up_to)
    if run is not None:
        query = query.where(events.c.run == run)
    if not answers:
        query = query.where(events.c.type != EventType.ANSWER)
    return [
        StoredEvent._make(row)
        for row in _first_rows(connection, query, _PAGE_EVENTS, _EVENT_PAGE_CHARACTERS)[0]
    ]


def relay_events(
    connection: Connection, upstream: str | None, before: int | None, limit: int
) -> list[StoredEvent]:
    """Newest first."""
    query = _EVENTS.where(events.c.run.is_(None))
    if upstream is not None:
        query = query.where(events.c.upstream == upstream)
    if before is not None:
        query = query.where(events.c.id < before)
    query = query.order_by(events.c.run.desc(), events.c.id.desc()).limit(limit)  # the index's own order
    return [StoredEvent(*row) for row in connection.execute(query)]
