"""Which replica carries which unfinished run."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, or_, select, update

from stopline.runs.record import Record
from stopline_gateway.contract import RECORD
from stopline_gateway.journal.backend import Backend, News
from stopline_gateway.journal.sealing import StoredPrompt
from stopline_gateway.journal.tables import events, jobs, runs


class Survey(NamedTuple):
    mine: set[str]
    cancelled: list[str]  # of those
    absent: set[int]  # other owners that have runs but hold no lock
    unowned: bool  # some runs are free to take
    locked: bool  # we hold our own lock


class Job(NamedTuple):
    record: Record
    prompt: StoredPrompt
    cancelled: bool


def survey(connection: Connection, backend: Backend, owner: int) -> Survey:
    mine = connection.execute(select(jobs.c.run, jobs.c.cancelled).where(jobs.c.owner == owner)).all()
    owners = set(connection.scalars(select(jobs.c.owner).distinct()))
    living = backend.living_owners(connection)
    absent = owners - living - {owner, None}
    cancelled = [row.run for row in mine if row.cancelled]
    return Survey({row.run for row in mine}, cancelled, absent, None in owners, owner in living)


def claim(connection: Connection, backend: Backend, owner: int, absent: set[int]) -> set[str]:
    """Take the unowned runs, and those of the `absent` owners that still have not come back."""
    dead = absent - backend.living_owners(connection)
    orphaned = or_(jobs.c.owner.is_(None), jobs.c.owner.in_(dead))
    return set(connection.scalars(update(jobs).where(orphaned).values(owner=owner).returning(jobs.c.run)))


def release(connection: Connection, backend: Backend, owner: int, keep: Collection[str] = ()) -> None:
    connection.execute(update(jobs).where(jobs.c.owner == owner, jobs.c.run.not_in(keep)).values(owner=None))
    backend.announce(connection, News.JOBS)


def request_cancel(connection: Connection, backend: Backend, run: str) -> None:
    connection.execute(update(jobs).where(jobs.c.run == run).values(cancelled=True))
    backend.announce(connection, News.JOBS)


def load_jobs(connection: Connection, owner: int, among: Collection[str]) -> list[Job]:
    rows = connection.execute(
        select(jobs.c.run, events.c.record, jobs.c.prompt, jobs.c.sealed, jobs.c.cancelled)
        .select_from(
            jobs.join(runs, runs.c.id == jobs.c.run).join(events, events.c.id == runs.c.record_event)
        )
        .where(jobs.c.owner == owner)
        .order_by(jobs.c.run)
    )
    return [
        Job(RECORD.validate_json(row.record), StoredPrompt(row.prompt, row.sealed), row.cancelled)
        for row in rows
        if row.run in among  # not in SQL, where the number of parameters is bounded
    ]
