"""Filling a journal with finished runs through the real write path, with no gateway running."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice

from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Attempt, Decision, EndedBy, Failure, Origin, Record, State, Surface
from stopline.verdict import LABELS, Evidence, Kind
from stopline_gateway.journal.appending import append
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.database import backend_for, open_database
from stopline_gateway.journal.entries import Opening, run_entry

AGENTS = ("review", "fix", "triage", "claude", "codex")
KINDS = (Kind.OVERLOADED, Kind.RATE_LIMIT, Kind.QUOTA, Kind.AUTH, Kind.TRUNCATED, Kind.UNKNOWN)


def seed(database_url, runs=100_000, days=30):
    """Runs spread evenly over the last `days`, a fifth of them failed. Ids are `seeded_NUMBER`."""
    entries = (_entry(record) for record in _records(runs, days))
    with open_database(backend_for(database_url)) as database:
        while batch := list(islice(entries, 5000)):
            database.write_now(
                lambda connection, last, batch=batch: append(connection, last, batch, Replica())
            )


def _entry(record):
    ended = RunEvent(type=EventType.RUN_ENDED, run=record.id, at=record.ended_at, record=record)
    return run_entry(ended, Opening())


def _records(runs, days):
    chance = random.Random(runs)
    now, span = datetime.now(UTC), timedelta(days=days)
    for number in range(runs):
        ended = now - span * (1 - (number + 1) / runs)
        started = ended - timedelta(seconds=40)
        agent, failure = chance.choice(AGENTS), None
        if chance.random() < 0.2:
            kind = chance.choice(KINDS)
            stop = kind in (Kind.QUOTA, Kind.AUTH)
            failure = Failure(LABELS[kind], kind, Evidence.STRUCTURED, stop, not stop, None, f"seeded {kind}")
        decision = Decision.GIVE_UP if failure else Decision.DONE
        yield Record(
            id=f"seeded_{number:07}",
            surface=Surface.ACTION if agent in ("claude", "codex") else Surface.GATEWAY,
            agent=agent,
            state=State.FAILED if failure else State.SUCCEEDED,
            ended_by=EndedBy.AGENT,
            created_at=started,
            started_at=started,
            ended_at=ended,
            prompt=f"Review pull request {number} and mend the tests that it breaks.",
            answer=None if failure else "The tests pass now.",
            failure=failure,
            attempts=tuple(
                Attempt(n, started, ended, failure=failure, decision=decision)
                for n in ((1,) if number % 10 else (1, 2))
            ),
            origin=Origin("acme/shop") if agent == "claude" else None,
        )
