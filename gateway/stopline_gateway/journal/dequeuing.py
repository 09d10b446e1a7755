"""Which queued runs a replica takes next: the oldest, except that one agent's limit holds up no other."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, false, select

from stopline.runs.record import Failure
from stopline_gateway.journal.capacity import Replica, Room
from stopline_gateway.journal.ownership import STARTED, take_from_queue
from stopline_gateway.journal.queues import AgentQueue, Hold, read_queues, read_started, save_queue
from stopline_gateway.journal.tables import jobs

AT_ONCE = 100  # runs a transaction, so that starting or ending them never holds the event loop for long

_OLDEST = (
    select(jobs.c.run)
    .where(
        jobs.c.started == false(), jobs.c.agent == bindparam("agent"), jobs.c.awaited == bindparam("awaited")
    )
    .order_by(jobs.c.run)  # ids sort by time
    .limit(bindparam("most"))
)


class Selection(NamedTuple):
    runs: dict[str, Failure | None]  # those with a failure are taken only to be ended with it
    holds: dict[str, Hold | None]  # the agents whose hold changes


def choose(
    connection: Connection,
    replica: Replica,
    queues: Mapping[str, AgentQueue],
    now: datetime,
    removed: Mapping[str, Failure],
) -> Selection:
    """`removed` has the agents that have left the config, with the failure that their runs get."""
    chosen = Selection({}, {})
    open_queues = {name: q for name, q in queues.items() if (q.waiting or q.hold) and not q.paused_at}
    if not open_queues and not removed:
        return chosen
    room = Room(replica, (each[:3] for each in read_started(connection)))

    def oldest(agent: str, most: int, *awaited: bool) -> list[str]:
        asked = ({"agent": agent, "awaited": each, "most": min(most, AT_ONCE)} for each in awaited if most)
        return [run for parameters in asked for run in connection.scalars(_OLDEST, parameters)]

    for agent, failure in removed.items():
        chosen.runs.update(dict.fromkeys(oldest(agent, AT_ONCE, False, True), failure))
    candidates: list[tuple[str, str, Hold | None]] = []  # the last is the hold that the run would probe
    for agent, queue in open_queues.items():
        free, hold = room.free(agent), queue.hold
        if agent in removed:
            continue
        if not hold:
            candidates += ((run, agent, None) for run in oldest(agent, free, False, True))
        elif hold.expired:
            doomed = oldest(agent, AT_ONCE, False)
            chosen.runs.update(dict.fromkeys(doomed, hold.failure))
            if len(doomed) < AT_ONCE:
                chosen.holds[agent] = None
        else:
            candidates += ((run, agent, None) for run in oldest(agent, free, True))
            if now >= hold.next_probe and not _is_started(connection, hold.probe):
                candidates += ((run, agent, hold) for run in oldest(agent, min(free, 1), False))
                if now >= hold.until and not queue.waiting:
                    chosen.holds[agent] = None
    for run, agent, probed in sorted(candidates, key=lambda candidate: candidate[0]):
        if len(chosen.runs) < AT_ONCE and room.take(agent):
            chosen.runs[run] = None
            if probed:
                chosen.holds[agent] = replace(probed, probe=run)
    return chosen


def take(
    connection: Connection, replica: Replica, now: datetime, removed: Mapping[str, Failure]
) -> Selection:
    """Choose under the writers' lock, and make the choice ours."""
    queues = read_queues(connection)
    chosen = choose(connection, replica, queues, now, removed)
    for agent, hold in chosen.holds.items():
        failures = queues[agent].failures if hold else 0
        save_queue(connection, agent, queues[agent]._replace(hold=hold, failures=failures))
    take_from_queue(connection, replica, list(chosen.runs))
    return chosen


def _is_started(connection: Connection, run: str | None) -> bool:
    return bool(run and connection.scalar(select(jobs.c.run).where(jobs.c.run == run, STARTED)))
