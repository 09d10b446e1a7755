"""One transaction's worth of entries, written to every table that they touch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from stopline.runs.events import EventType
from stopline.runs.record import Record, State
from stopline_gateway.contract import to_json
from stopline_gateway.journal import tables
from stopline_gateway.journal.admission import Admitted, admit
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.counts import Tally, add_to_counts
from stopline_gateway.journal.entries import Entry, Opening, StoredEvent
from stopline_gateway.journal.queues import count_waiting
from stopline_gateway.journal.tables import events, jobs, kept_tasks, microseconds, runs

_SEARCHED_ANSWER = 2000  # characters
_LARGE_VALUE = 16_000
_MOST_TOKENS = 1 << 40  # so that no reported figure can overflow a sum

# Built once: making a statement costs more than running it.
_AMONG: Any = bindparam("among", expanding=True)
_OWNED = select(jobs.c.run).where(jobs.c.run.in_(_AMONG), jobs.c.owner == bindparam("owner"))
_INSERT = {table: insert(table) for table in tables.metadata.tables.values()}
_UPDATE_RUN = update(runs).where(runs.c.id == bindparam("run"))
_KEEP_TASKS = insert(kept_tasks).from_select(
    kept_tasks.c.keys(),
    select(*((runs if name == "ended_at" else jobs).c[name] for name in kept_tasks.c.keys()))  # noqa: SIM118
    .join_from(jobs, runs, runs.c.id == jobs.c.run)
    .where(jobs.c.run.in_(_AMONG)),
)
_END_JOBS = delete(jobs).where(jobs.c.run.in_(_AMONG))
_RETURN_TO_QUEUE = (
    update(jobs)
    .where(jobs.c.run.in_(_AMONG), ~jobs.c.cancelled)
    .values(started=False, owner=None, machine="")
    .returning(jobs.c.agent, jobs.c.size)
)
_MOVE_HEAD = update(tables.head)


class Appended(NamedTuple):
    written: dict[Entry, StoredEvent]
    admitted: Admitted
    lost: set[str]  # runs that another replica has adopted; their entries were left out


def append(connection: Connection, last_event: int, entries: Sequence[Entry], replica: Replica) -> Appended:
    admitted = admit(connection, entries, replica)
    lost = _lost(connection, entries, replica.owner)
    kept = (entry for entry in entries if entry not in admitted.refused and entry.row.run not in lost)
    written = {entry: StoredEvent(n, *entry.row[1:]) for n, entry in enumerate(kept, last_event + 1)}
    if written:
        _insert(connection, events, [row._asdict() for row in written.values()])
        connection.execute(_MOVE_HEAD, {"last_event": last_event + len(written)})
        _open_runs(connection, written, admitted.started, replica)
        _update_runs(connection, written)
        _end_runs(connection, [e.record for e in written if e.record and e.record.state.final])
        relayed = (Tally(row.at, e.cell, (e.count,), row.id) for e, row in written.items() if e.cell)
        add_to_counts(connection, tables.relay_counts, relayed)
    return Appended(written, admitted, lost)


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


def _lost(connection: Connection, entries: Sequence[Entry], owner: int) -> set[str]:
    ongoing = {entry.row.run for entry in entries if entry.row.run and not entry.opening}
    if ongoing:
        ongoing -= set(connection.scalars(_OWNED, {"among": list(ongoing), "owner": owner}))
    return ongoing


def _open_runs(
    connection: Connection, written: dict[Entry, StoredEvent], started: set[str], replica: Replica
) -> None:
    rows = defaultdict[Table, list[dict[str, Any]]](list)
    for entry, event in written.items():
        if not ((record := entry.record) and (opening := entry.opening)):
            continue
        run = record.id
        rows[runs].append(_fixed_columns(record, opening) | _changing_columns(record, event.id))
        rows[tables.run_metadata] += ({"run": run, "pair": pair} for pair in _metadata_pairs(record))
        if opening.idempotency:
            rows[tables.idempotency_keys].append({"run": run} | opening.idempotency._asdict())
        if opening.finishes:
            connection.execute(_UPDATE_RUN, {"run": opening.finishes, "resumed_by": run})
        if opening.task:
            rows[jobs].append(_job(record, opening, replica if run in started else None))
    for table, new in rows.items():
        _insert(connection, table, new)
    count_waiting(connection, ((job["agent"], job["size"]) for job in rows[jobs] if not job["started"]), +1)


def _update_runs(connection: Connection, written: dict[Entry, StoredEvent]) -> None:
    latest = {row.run: (e.record, row) for e, row in written.items() if e.record and not e.opening}
    if changed := [{"run": run} | _changing_columns(record, row.id) for run, (record, row) in latest.items()]:
        connection.execute(_UPDATE_RUN, changed)
    if queued_again := [run for run, (_, row) in latest.items() if row.type == EventType.RUN_QUEUED]:
        count_waiting(connection, connection.execute(_RETURN_TO_QUEUE, {"among": queued_again}).tuples(), +1)


def _end_runs(connection: Connection, ended: list[Record]) -> None:
    if unfinished := [record.id for record in ended if record.state is not State.SUCCEEDED]:
        connection.execute(_KEEP_TASKS, {"among": unfinished})
    if ended:
        connection.execute(_END_JOBS, {"among": [record.id for record in ended]})
        add_to_counts(connection, tables.run_counts, map(_tally, ended))


def _tally(record: Record) -> Tally:
    outcome = (record.agent, record.surface, record.state, record.failure.label if record.failure else "")
    cell = (*outcome, _repository(record) or "", record.caller or "", record.rescued)
    tokens = (record.usage.input_tokens, record.usage.output_tokens)
    figures = (1, *(min(max(number or 0, 0), _MOST_TOKENS) for number in tokens))
    return Tally(microseconds(record.ended_at or record.created_at), cell, figures, record.id)


def _job(record: Record, opening: Opening, owner: Replica | None) -> dict[str, Any]:
    task = opening.task
    assert task
    return {
        "run": record.id,
        "agent": record.agent,
        "started": owner is not None,
        "owner": owner.owner if owner else None,
        "machine": owner.machine if owner else "",
        "awaited": opening.awaited,
        "cancelled": False,
        "size": len(task.prompt.content),
        "session": task.session,
        "follow_up": task.follow_up,
        "sealed": task.prompt.sealed,
        "earlier": to_json(replace(task.earlier, answer=None)).decode() if task.earlier else None,
        "prompt": task.prompt.content,
    }


def _fixed_columns(record: Record, opening: Opening) -> dict[str, Any]:
    return {
        "id": record.id,
        "agent": record.agent,
        "surface": record.surface,
        "created_at": microseconds(record.created_at),
        "caller": record.caller,
        "repository": _repository(record),
        "parent": record.parent,
        "session": opening.task.session if opening.task else None,
    }


def _changing_columns(record: Record, event: int) -> dict[str, Any]:
    label = record.failure.label if record.failure else ""
    failures = (record.failure, *(attempt.failure for attempt in record.attempts))
    searched = (
        *(record.id, record.agent, record.caller, _repository(record), *_metadata_pairs(record)),
        *(record.prompt, label, *(failure.detail for failure in failures if failure)),
        (record.answer or "")[:_SEARCHED_ANSWER],
    )
    return {
        "state": record.state,
        "label": label,
        "ended_at": microseconds(record.ended_at) if record.ended_at else None,
        "record_event": event,
        "rescued": record.rescued,
        "search": "\n".join(dict.fromkeys(filter(None, searched))).casefold(),
    }


def _repository(record: Record) -> str | None:
    return (record.origin and record.origin.repository) or None


def _metadata_pairs(record: Record) -> set[str]:
    return {f"{key}={value}" for key, value in record.metadata.items()}
