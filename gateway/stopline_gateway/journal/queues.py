"""Each agent's queue, which all replicas share: its length, and whether it is paused or held."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Connection, func, select, text, true

from stopline.runs.record import Failure
from stopline_gateway.contract import to_json
from stopline_gateway.journal.tables import datetime_of, jobs, microseconds, queues


@dataclass(frozen=True, slots=True)
class Hold:
    """Why an agent's queued runs wait, and until when."""

    failure: Failure
    since: datetime
    until: datetime  # if a probe fails from then on, so do all the runs that wait
    next_probe: datetime
    probes: int = 0  # that have failed
    probe: str | None = None  # the run that was last started to see whether the provider is back
    resets_at: datetime | None = None
    expired: bool = False  # its runs are now being failed


class AgentQueue(NamedTuple):
    waiting: int = 0
    waiting_bytes: int = 0
    failures: int = 0  # runs in a row that ended on the agent's key, quota or model
    paused_at: datetime | None = None
    hold: Hold | None = None


class Started(NamedTuple):
    agent: str
    owner: int | None
    runs: int
    size: int


_HOLD = TypeAdapter(Hold)
_QUEUES = select(queues)
_STARTED = (
    select(jobs.c.agent, jobs.c.owner, func.count(), func.sum(jobs.c.size))
    .where(jobs.c.started == true())  # SQLite uses an index only for a comparison
    .group_by(jobs.c.agent, jobs.c.owner)
)
_SAVE = text(
    "INSERT INTO queues VALUES (:agent, :waiting, :waiting_bytes, :failures, :paused_at, :hold)"
    " ON CONFLICT (agent) DO UPDATE SET waiting = excluded.waiting, waiting_bytes = excluded.waiting_bytes,"
    " failures = excluded.failures, paused_at = excluded.paused_at, hold = excluded.hold"
)


def read_queues(connection: Connection) -> defaultdict[str, AgentQueue]:
    found = defaultdict[str, AgentQueue](AgentQueue)
    for agent, waiting, size, failures, paused_at, hold in connection.execute(_QUEUES):
        found[agent] = AgentQueue(
            waiting, size, failures, paused_at and datetime_of(paused_at), hold and _HOLD.validate_json(hold)
        )
    return found


def save_queue(connection: Connection, agent: str, queue: AgentQueue) -> None:
    paused_at = queue.paused_at and microseconds(queue.paused_at)
    hold = queue.hold and to_json(queue.hold).decode()
    connection.execute(_SAVE, queue._asdict() | {"agent": agent, "paused_at": paused_at, "hold": hold})


def count_waiting(connection: Connection, moved: Iterable[tuple[str, int]], sign: int) -> None:
    """Jobs, each an agent and a size, that join their queues (+1) or leave them (-1)."""
    sizes = defaultdict[str, list[int]](list)
    for agent, size in moved:
        sizes[agent].append(size)
    found = read_queues(connection) if sizes else {}
    for agent, each in sizes.items():
        queue = found[agent]
        waiting, waiting_bytes = queue.waiting + sign * len(each), queue.waiting_bytes + sign * sum(each)
        save_queue(connection, agent, queue._replace(waiting=waiting, waiting_bytes=waiting_bytes))


def read_started(connection: Connection) -> list[Started]:
    return [
        Started(agent, owner, runs, int(size)) for agent, owner, runs, size in connection.execute(_STARTED)
    ]
