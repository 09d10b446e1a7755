"""Which new runs the journal takes, and which of those start at once. It runs under the writers' lock."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from stopline_gateway.errors import BusyError, ConflictError
from stopline_gateway.journal.capacity import Replica, Room
from stopline_gateway.journal.entries import Duplicate, Entry, Opening
from stopline_gateway.journal.queues import read_queues, read_started
from stopline_gateway.journal.tables import idempotency_keys, jobs, runs

_AMONG: Any = bindparam("among", expanding=True)
_TAKEN_IDS = select(runs.c.id, runs.c.id).where(runs.c.id.in_(_AMONG))
_TAKEN_KEYS = select(idempotency_keys).where(idempotency_keys.c.key.in_(_AMONG))
_SESSIONS_IN_USE = select(jobs.c.session, jobs.c.run).where(jobs.c.session.in_(_AMONG))
_RESUMED = select(runs.c.id, runs.c.resumed_by).where(runs.c.id.in_(_AMONG), runs.c.resumed_by.is_not(None))


class Admitted(NamedTuple):
    refused: dict[Entry, Duplicate | Exception]
    started: set[str]


def admit(connection: Connection, entries: Sequence[Entry], replica: Replica) -> Admitted:
    openers = [(entry, entry.record, entry.opening) for entry in entries if entry.opening and entry.record]
    taken = _Taken(connection, [(record.id, opening) for _, record, opening in openers])
    load = _Load(connection, replica) if any(opening.task for *_, opening in openers) else None
    admitted = Admitted({}, set())
    for entry, record, opening in openers:
        refusal: Duplicate | Exception | None = taken.clash(record.id, opening)
        if not refusal and load and opening.task:
            try:
                if load.add(record.agent, len(opening.task.prompt.content), opening.awaited):
                    admitted.started.add(record.id)
            except BusyError as error:
                refusal = error
        if refusal:
            admitted.refused[entry] = refusal
        else:
            taken.add(record.id, opening)
    return admitted


class _Taken:
    """What only one run can have: an id, an idempotency key, a session, or another run's job."""

    def __init__(self, connection: Connection, openings: list[tuple[str, Opening]]) -> None:
        def rows(query: Any, wanted: list[str | None]) -> Any:
            among = list(filter(None, wanted))
            return connection.execute(query, {"among": among}).all() if among else ()

        # Only a reporter chooses its own id.
        self._ids = dict(rows(_TAKEN_IDS, [run for run, each in openings if not each.task]))
        keys = rows(_TAKEN_KEYS, [each.idempotency.key for _, each in openings if each.idempotency])
        self._keys = {row.key: Duplicate(row.run, row.request) for row in keys}
        self._sessions = dict(
            rows(_SESSIONS_IN_USE, [each.task.session for _, each in openings if each.task])
        )
        self._resumed = dict(rows(_RESUMED, [each.finishes for _, each in openings]))

    def clash(self, run: str, opening: Opening) -> Duplicate | ConflictError | None:
        if run in self._ids:
            return Duplicate(run)
        if opening.idempotency and opening.idempotency.key in self._keys:
            return self._keys[opening.idempotency.key]
        if other := self._resumed.get(opening.finishes):
            return ConflictError(f"{opening.finishes} has already been resumed, as {other}")
        if other := opening.task and self._sessions.get(opening.task.session):
            return ConflictError(f"{other} is still working in that session: wait for it, or cancel it")
        return None

    def add(self, run: str, opening: Opening) -> None:
        self._ids[run] = run
        if opening.idempotency:
            self._keys[opening.idempotency.key] = Duplicate(run, opening.idempotency.request)
        if opening.finishes:
            self._resumed[opening.finishes] = run
        if opening.task and opening.task.session:
            self._sessions[opening.task.session] = run


class _Load:
    def __init__(self, connection: Connection, replica: Replica) -> None:
        self._replica = replica
        self._queues = read_queues(connection)
        started = read_started(connection)
        self._room = Room(replica, (each[:3] for each in started))
        self._waiting = sum(queue.waiting for queue in self._queues.values())
        self._bytes = sum(queue.waiting_bytes for queue in self._queues.values())
        self._bytes += sum(each.size for each in started)

    def add(self, agent: str, size: int, awaited: bool) -> bool:
        """Whether the run starts at once. Raises `BusyError` if it can neither start nor wait."""
        if self._bytes + size > self._replica.queue_bytes:
            raise BusyError(f"unfinished runs hold {self._bytes} bytes of prompts (limits.queue_bytes)")
        queue = self._queues[agent]
        its_turn = awaited if queue.hold else not queue.waiting
        starts = its_turn and not queue.paused_at and self._room.take(agent)
        if not starts:
            if self._waiting >= self._replica.queue:
                raise BusyError(f"the queue is full at {self._replica.queue} runs (limits.queue)")
            self._waiting += 1
            self._queues[agent] = queue._replace(waiting=queue.waiting + 1)
        self._bytes += size
        return starts
