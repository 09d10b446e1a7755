"""Reading the journal."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    bindparam,
    exists,
    func,
    literal,
    select,
    tuple_,
)

from stopline.runs.events import EventType, record_after
from stopline.runs.record import Record, State, Surface
from stopline_gateway.contract import EVENT, RECORD, to_json
from stopline_gateway.journal.entries import Duplicate, StoredEvent, Task
from stopline_gateway.journal.sealing import Sealer, StoredPrompt
from stopline_gateway.journal.tables import (
    events,
    head,
    idempotency_keys,
    jobs,
    kept_tasks,
    microseconds,
    run_metadata,
    runs,
)

ACTIVE = "active"
_PAGE_EVENTS = 500
_PAGE_CHARACTERS = 4_000_000
_EVENT_PAGE_CHARACTERS = 250_000  # each subscriber that is catching up holds one page
_FETCHED_ROWS = 25

_EVENTS = select(*(events.c[name] for name in StoredEvent._fields))
_WITH_RECORDS = runs.join(events, events.c.id == runs.c.record_event)
_STANDING = (
    select(runs.c.state, events.c.record, runs.c.record_event, runs.c.caller)
    .select_from(_WITH_RECORDS)
    .where(runs.c.id == bindparam("run"))
)


class Standing(NamedTuple):
    final: bool
    record: str  # as JSON
    event: int  # the one that it came with
    caller: str | None


class Position(NamedTuple):
    """A run's place in the list."""

    created_at: int
    id: str


class RunFilter(NamedTuple):
    state: str | None = None
    label: str | None = None
    agent: str | None = None
    surface: str | None = None
    q: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    ended_since: datetime | None = None
    ended_until: datetime | None = None
    caller: str | None = None  # for these three, "" stands for none
    repository: str | None = None
    parent: str | None = None
    rescued: bool | None = None
    metadata: Sequence[str] = ()  # KEY=VALUE


def last_event(connection: Connection) -> int:
    return int(connection.execute(select(head.c.last_event)).scalar_one())


def standing_of(connection: Connection, run: str) -> Standing | None:
    row = connection.execute(_STANDING, {"run": run}).first()
    return Standing(State(row.state).final, row.record, row.record_event, row.caller) if row else None


def record_of(connection: Connection, run: str) -> str | None:
    standing = standing_of(connection, run)
    return current_record(connection, standing) if standing else None


def current_record(connection: Connection, standing: Standing) -> str:
    if standing.final:
        return standing.record
    return to_json(
        with_later_events(connection, RECORD.validate_json(standing.record), standing.event)
    ).decode()


def with_later_events(connection: Connection, record: Record, event: int) -> Record:
    """Tool calls and usage change a running record without carrying it."""
    if record.state is State.RUNNING:
        small = (EventType.TOOL_STARTED, EventType.TOOL_ENDED, EventType.USAGE)
        later = select(events.c.data).where(events.c.run == record.id, events.c.id > event)
        for data in connection.scalars(later.where(events.c.type.in_(small)).order_by(events.c.id)):
            record = record_after(record, EVENT.validate_json(data))
    return record


def kept_task(connection: Connection, run: str) -> Task | None:
    row = connection.execute(select(kept_tasks).where(kept_tasks.c.run == run)).first()
    return Task.of_row(row) if row else None


def unreadable_prompts(connection: Connection, sealer: Sealer) -> int:
    """Of the runs that have not ended."""
    sealed = connection.scalars(select(jobs.c.prompt).where(jobs.c.sealed).execution_options(yield_per=16))
    return sum(sealer.open(StoredPrompt(content, sealed=True)) is None for content in sealed)


def latest_resume(connection: Connection, run: str) -> str:
    """The run that has this one's job now, which is itself unless it was resumed."""
    while later := connection.scalar(select(runs.c.resumed_by).where(runs.c.id == run)):
        run = later
    return run


def belong_to_others(connection: Connection, sessions: Iterable[str], run: str, since: datetime) -> bool:
    """Whether each session was named by another run, of those that had not ended by then."""
    recent = select(jobs.c.run).union(select(runs.c.id).where(runs.c.ended_at >= microseconds(since)))
    theirs = select(events.c.id).where(events.c.run.in_(recent), events.c.run != run).limit(1)
    naming = (events.c.record.contains(f'"session":"{session}"', autoescape=True) for session in sessions)
    return all(connection.scalar(theirs.where(condition)) for condition in naming)


def run_with_key(connection: Connection, key: str) -> Duplicate | None:
    row = connection.execute(select(idempotency_keys).where(idempotency_keys.c.key == key)).first()
    return Duplicate(row.run, row.request) if row else None


def list_runs(
    connection: Connection, wanted: RunFilter, before: Position | None, limit: int
) -> tuple[list[str], Position | None]:
    """Brief records, newest first, and where the page ended if more may follow."""
    page = select(runs.c.created_at, runs.c.id, runs.c.record_event).where(*_conditions(wanted))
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


def count_runs(connection: Connection, wanted: RunFilter) -> int:
    return connection.execute(select(func.count()).select_from(runs).where(*_conditions(wanted))).scalar_one()


def runs_not_followed_up(connection: Connection, wanted: RunFilter, limit: int) -> list[str]:
    """The gateway's runs that nobody has resumed, repeated or followed up, oldest first."""
    child = runs.alias()
    undone = select(runs.c.id).where(
        *_conditions(wanted),
        runs.c.surface == Surface.GATEWAY.value,
        runs.c.resumed_by.is_(None),
        ~exists().where(child.c.parent == runs.c.id),
    )
    return list(connection.scalars(undone.order_by(runs.c.created_at, runs.c.id).limit(limit)))


def _conditions(wanted: RunFilter) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = []
    if wanted.state in (ACTIVE, State.QUEUED, State.RUNNING):
        found.append(runs.c.id.in_(select(jobs.c.run)))  # few, whatever the other filters match
    for name in ("state", "label", "agent", "surface", "rescued"):
        if (value := getattr(wanted, name)) is not None and (name, value) != ("state", ACTIVE):
            found.append(runs.c[name] == value)
    for name in ("caller", "repository", "parent"):
        if (value := getattr(wanted, name)) is not None:
            found.append(runs.c[name] == (value or None))
    for column, since, until in (
        (runs.c.created_at, wanted.since, wanted.until),
        (runs.c.ended_at, wanted.ended_since, wanted.ended_until),
    ):
        found += [column >= microseconds(since)] if since else []
        found += [column < microseconds(until)] if until else []
    for pair in wanted.metadata:
        found.append(runs.c.id.in_(select(run_metadata.c.run).where(run_metadata.c.pair == pair)))
    if wanted.q:
        found.append(runs.c.search.contains(wanted.q.casefold(), autoescape=True))
    return found


def _first_rows(
    connection: Connection, query: Select[Any], limit: int, characters: int = _PAGE_CHARACTERS
) -> tuple[list[Row[Any]], bool]:
    """As many as make a page, and whether any were left. A single record may take megabytes."""
    page: list[Row[Any]] = []
    size = 0
    # Unless it streams, PostgreSQL's driver loads every row first. This buffer starts with one row.
    streamed = {"stream_results": True, "max_row_buffer": _FETCHED_ROWS}
    with connection.execute(query, execution_options=streamed) as rows:
        for row in iter(rows.fetchone, None):
            if len(page) == limit or size > characters:
                return page, True
            page.append(row)
            size += sum(len(value) for value in row if isinstance(value, str))
    return page, False


def active_runs(connection: Connection, caller: str | None = None) -> Counter[tuple[str, str]]:
    """By agent and state, across replicas."""
    counted = select(jobs.c.agent, runs.c.state, func.count()).join(runs, runs.c.id == jobs.c.run)
    if caller is not None:
        counted = counted.where(runs.c.caller == caller)
    rows = connection.execute(counted.group_by(jobs.c.agent, runs.c.state))
    return Counter({(agent, state): number for agent, state, number in rows})


def events_after(
    connection: Connection,
    after: int,
    up_to: int | None = None,
    run: str | None = None,
    answers: bool = True,
    caller: str | None = None,
) -> list[StoredEvent]:
    """The next few, oldest first. None are left once it gives none."""
    query = _EVENTS.where(events.c.id > after).order_by(events.c.id).limit(_PAGE_EVENTS)
    if up_to is not None:
        query = query.where(events.c.id <= up_to)
    if run is not None:
        query = query.where(events.c.run == run)
    if caller is not None:
        query = query.where(events.c.caller == caller)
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
