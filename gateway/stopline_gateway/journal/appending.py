"""One transaction's worth of entries, written to every table that they touch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from stopline.runs.record import Record
from stopline_gateway.journal.counts import Tally, add_to_counts
from stopline_gateway.journal.entries import Duplicate, Entry, StoredEvent
from stopline_gateway.journal.tables import (
    events,
    head,
    idempotency_keys,
    jobs,
    microseconds,
    relay_counts,
    run_counts,
    runs,
)

_SEARCHED_CHARACTERS = 300  # of the prompt, and of the failure's detail
_LARGE_VALUE = 16_000

# Built once: making a statement costs more than running it.
_AMONG: Any = bindparam("among", expanding=True)
_OWNED = select(jobs.c.run).where(jobs.c.run.in_(_AMONG), jobs.c.owner == bindparam("owner"))
_TAKEN_IDS = select(runs.c.id).where(runs.c.id.in_(_AMONG))
_TAKEN_KEYS = select(idempotency_keys).where(idempotency_keys.c.key.in_(_AMONG))
_INSERT = {table: insert(table) for table in (events, runs, jobs, idempotency_keys)}
_UPDATE_RUN = update(runs).where(runs.c.id == bindparam("run"))
_END_JOBS = delete(jobs).where(jobs.c.run.in_(_AMONG))
_MOVE_HEAD = update(head)


class Appended(NamedTuple):
    written: dict[Entry, StoredEvent]
    duplicates: dict[Entry, Duplicate]
    lost: set[str]  # runs that another replica has adopted; their entries were left out


def append(connection: Connection, last_event: int, entries: Sequence[Entry], owner: int) -> Appended:
    duplicates = _duplicates(connection, [entry for entry in entries if entry.opening])
    lost = _lost(connection, entries, owner)
    kept = (entry for entry in entries if entry not in duplicates and entry.row.run not in lost)
    written = {entry: StoredEvent(n, *entry.row[1:]) for n, entry in enumerate(kept, last_event + 1)}
    if written:
        _insert(connection, events, [row._asdict() for row in written.values()])
        connection.execute(_MOVE_HEAD, {"last_event": last_event + len(written)})
        _index_runs(connection, written, owner)
        relayed = (
            Tally(row.at, entry.cell, entry.count, row.id) for entry, row in written.items() if entry.cell
        )
        add_to_counts(connection, relay_counts, relayed)
    return Appended(written, duplicates, lost)


def was_committed(connection: Connection, appended: Appended) -> bool:
    """Settle a commit whose answer never came. An event's data holds its run and its microsecond."""
    row = next(iter(appended.written.values()), None)
    return bool(row and connection.scalar(select(events.c.data).where(events.c.id == row.id)) == row.data)


def _insert(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Large rows go alone: sqlite3 caches a statement for each number of rows, with its last values."""
    small = []
    for row in rows:
        if any(len(row.get(name) or "") > _LARGE_VALUE for name in ("data", "record", "prompt")):
            connection.execute(_INSERT[table], row)
        else:
            small.append(row)
    if small:
        connection.execute(_INSERT[table], small)


def _duplicates(connection: Connection, openers: list[Entry]) -> dict[Entry, Duplicate]:
    if not openers:
        return {}
    ids = set(connection.scalars(_TAKEN_IDS, {"among": [entry.row.run for entry in openers]}))
    wanted = [e.opening.idempotency.key for e in openers if e.opening and e.opening.idempotency]
    taken = connection.execute(_TAKEN_KEYS, {"among": wanted}).all() if wanted else ()
    keys = {row.key: Duplicate(row.run, row.request) for row in taken}
    duplicates = {}
    for entry in openers:
        assert entry.opening
        assert entry.row.run
        idempotency = entry.opening.idempotency
        if entry.row.run in ids:
            duplicates[entry] = Duplicate(entry.row.run)
        elif idempotency and idempotency.key in keys:
            duplicates[entry] = keys[idempotency.key]
        else:
            ids.add(entry.row.run)
            if idempotency:
                keys[idempotency.key] = Duplicate(entry.row.run, idempotency.request)
    return duplicates


def _lost(connection: Connection, entries: Sequence[Entry], owner: int) -> set[str]:
    ongoing = {entry.row.run for entry in entries if entry.row.run and not entry.opening}
    ongoing -= {entry.row.run for entry in entries if entry.opening and entry.opening.prompt}
    if ongoing:
        ongoing -= set(connection.scalars(_OWNED, {"among": list(ongoing), "owner": owner}))
    return ongoing


def _index_runs(connection: Connection, written: dict[Entry, StoredEvent], owner: int) -> None:
    latest = {entry.record.id: (entry.record, row.id) for entry, row in written.items() if entry.record}
    opened = {entry.record.id: entry.opening for entry in written if entry.record and entry.opening}
    new_runs, changed_runs, new_jobs, new_keys, ended = [], [], [], [], []
    for run, (record, event) in latest.items():
        standing = _standing(record, event)
        if opening := opened.get(run):
            fixed = {"id": run, "agent": record.agent, "surface": record.surface}
            new_runs.append(fixed | {"created_at": microseconds(record.created_at)} | standing)
            if prompt := opening.prompt:
                job = {"run": run, "agent": record.agent, "owner": owner, "cancelled": False}
                new_jobs.append(job | {"sealed": prompt.sealed, "prompt": prompt.content})
            if opening.idempotency:
                new_keys.append({"run": run} | opening.idempotency._asdict())
        else:
            changed_runs.append({"run": run} | standing)
        if record.state.final:
            cell = (record.agent, record.surface, record.state, standing["label"])
            ended.append(Tally(standing["ended_at"], cell, 1, run))
    for table, rows in ((runs, new_runs), (jobs, new_jobs), (idempotency_keys, new_keys)):
        _insert(connection, table, rows)
    if changed_runs:
        connection.execute(_UPDATE_RUN, changed_runs)
    if ended:
        connection.execute(_END_JOBS, {"among": [tally.reference for tally in ended]})
        add_to_counts(connection, run_counts, ended)


def _standing(record: Record, event: int) -> dict[str, Any]:
    """The columns of `runs` that change as a run goes on."""
    failure = record.failure
    searched = (
        record.id,
        record.agent,
        record.origin and record.origin.repository,
        record.prompt,
        failure and failure.detail,
    )
    return {
        "state": record.state,
        "label": failure.label if failure else "",
        "ended_at": microseconds(record.ended_at) if record.ended_at else None,
        "record_event": event,
        "search": "\n".join(text[:_SEARCHED_CHARACTERS] for text in searched if text).casefold(),
    }
