"""Which replica carries which unfinished run."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection, case, exists, or_, select, true, update

from stopline.runs.record import CONTRACT, Record, State
from stopline_gateway.contract import RECORD
from stopline_gateway.journal.backend import Backend, News
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.entries import Task
from stopline_gateway.journal.queries import with_later_events
from stopline_gateway.journal.queues import count_waiting
from stopline_gateway.journal.tables import events, head, jobs, runs

STARTED = jobs.c.started == true()  # SQLite uses an index only for a comparison
_ANOTHER_MACHINE = "unknown"
_STARTED_JOBS = select(jobs.c.run, jobs.c.owner, jobs.c.cancelled).where(STARTED)
_RELOADS = select(head.c.reloads)


class Survey(NamedTuple):
    mine: set[str]
    cancelled: list[str]  # of those
    absent: set[int]  # other owners that have runs but hold no lock
    unowned: bool  # some started runs are free to take
    living: set[int]
    reloads: int


class Job(NamedTuple):
    record: Record
    task: Task
    awaited: bool = False
    cancelled: bool = False
    within_reach: bool = True  # any process that it may have is on this machine


def survey(connection: Connection, backend: Backend, owner: int) -> Survey:
    started = connection.execute(_STARTED_JOBS).all()
    mine = [row for row in started if row.owner == owner]
    owners, living = {row.owner for row in started}, backend.living_owners(connection)
    return Survey(
        mine={row.run for row in mine},
        cancelled=[row.run for row in mine if row.cancelled],
        absent=owners - living - {owner, None},
        unowned=None in owners,
        living=living,
        reloads=reloads(connection),
    )


def adopt(connection: Connection, backend: Backend, replica: Replica, absent: set[int]) -> set[str]:
    """Take the started runs without an owner, and those of `absent` owners that still have not come back."""
    dead = absent - backend.living_owners(connection)
    never_ran = exists().where(runs.c.id == jobs.c.run, runs.c.state == State.QUEUED.value)
    within_reach = or_(jobs.c.machine.in_(("", replica.machine)), never_ran)
    taking = (
        update(jobs)
        .where(STARTED, or_(jobs.c.owner.is_(None), jobs.c.owner.in_(dead)))
        .values(owner=replica.owner, machine=case((within_reach, replica.machine), else_=_ANOTHER_MACHINE))
    )
    return set(connection.scalars(taking.returning(jobs.c.run)))


def take_from_queue(connection: Connection, replica: Replica, wanted: Sequence[str]) -> None:
    if wanted:
        taking = update(jobs).where(jobs.c.run.in_(wanted), jobs.c.owner.is_(None), ~jobs.c.started)
        taking = taking.values(started=True, owner=replica.owner, machine=replica.machine)
        count_waiting(
            connection, connection.execute(taking.returning(jobs.c.agent, jobs.c.size)).tuples(), -1
        )


def release(connection: Connection, backend: Backend, replica: Replica, keep: Collection[str]) -> None:
    """Give up our runs, with the word that their processes here have stopped."""
    ours = update(jobs).where(STARTED, jobs.c.owner == replica.owner, jobs.c.run.not_in(keep))
    machine = case((jobs.c.machine == replica.machine, ""), else_=jobs.c.machine)
    connection.execute(ours.values(owner=None, machine=machine))
    backend.announce(connection, News.JOBS)


def request_cancel(connection: Connection, backend: Backend, replica: Replica, run: str) -> None:
    connection.execute(update(jobs).where(jobs.c.run == run).values(cancelled=True))
    take_from_queue(connection, replica, [run])  # a queued run needs an owner to end it
    backend.announce(connection, News.JOBS)


def reloads(connection: Connection) -> int:
    return int(connection.execute(_RELOADS).scalar_one())


def request_reload(connection: Connection, backend: Backend) -> int:
    backend.announce(connection, News.JOBS)
    raised = update(head).values(reloads=head.c.reloads + 1).returning(head.c.reloads)
    return int(connection.execute(raised).scalar_one())


def load_jobs(connection: Connection, replica: Replica, among: Sequence[str]) -> list[Job]:
    rows = connection.execute(
        select(jobs, runs.c.record_event, events.c.record)
        .join_from(jobs, runs, runs.c.id == jobs.c.run)
        .join(events, events.c.id == runs.c.record_event)
        .where(jobs.c.run.in_(among), jobs.c.owner == replica.owner)
        .order_by(jobs.c.run)
    )
    return [
        Job(
            with_later_events(
                connection, replace(RECORD.validate_json(row.record), contract=CONTRACT), row.record_event
            ),
            Task.of_row(row),
            row.awaited,
            row.cancelled,
            within_reach=row.machine == replica.machine,
        )
        for row in rows.all()
    ]
