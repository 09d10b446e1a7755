"""Sums over the journal's counts. Their cost follows the window and the names in it, never the runs."""

from collections import Counter
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import Column, ColumnElement, Connection, Table, and_, case, func, or_, select

from stopline.runs.record import State
from stopline_gateway.journal.tables import SPANS, relay_counts, run_counts

MINUTE, HOUR, DAY = SPANS
SECOND = 1_000_000  # in stored times
MEMORY = 30 * DAY  # how far back health and alarms look

Subject: TypeAlias = tuple[str, ...]


class Periods(NamedTuple):
    """A window as `number` periods of `step` seconds from `since`, summed from cells of `span` seconds."""

    span: int
    step: int
    number: int
    since: int


class Standing(NamedTuple):
    """When a subject last succeeded and last failed, as stored times, or 0."""

    succeeded_at: int = 0
    failed_at: int = 0
    label: str | None = None  # of that failure


class Spell(NamedTuple):
    """A subject's failures with one label, from the minute of its last success on."""

    label: str
    failures: int
    unbroken: int  # so many of them surely came after that success
    first_at: int
    last_at: int


class Ledger(NamedTuple):
    """One table of counts. Runs and relay events are summed alike."""

    table: Table
    subject: tuple[Column[str], ...]
    outcome: Column[str]
    number: Column[int]
    reference: Column[Any]  # a run's id or an event's
    succeeded: ColumnElement[bool]
    failed: ColumnElement[bool]

    def over_time(self, connection: Connection, periods: Periods) -> list[tuple[Subject, str, int, int]]:
        """The subject, the outcome, the period's index, and how many."""
        period = ((self.table.c.bucket - periods.since) // periods.step).label("period")
        query = select(*self.subject, self.outcome, period, func.sum(self.number)).where(self._in(periods))
        rows = connection.execute(query.group_by(*self.subject, self.outcome, period))
        return [(tuple(subject), outcome, index, int(total)) for *subject, outcome, index, total in rows]

    def labels(self, connection: Connection, periods: Periods) -> Counter[str]:
        label = self.table.c.label
        query = select(label, func.sum(self.number)).where(self._in(periods), self.failed).group_by(label)
        return Counter({name: int(total) for name, total in connection.execute(query.order_by(label))})

    def failing_shares(self, connection: Connection, periods: Periods) -> dict[Subject, float]:
        failed = func.sum(case((self.failed, self.number), else_=0))
        query = select(*self.subject, failed, func.sum(self.number))
        query = query.where(self._in(periods), self.failed | self.succeeded).group_by(*self.subject)
        return {tuple(subject): int(part) / int(whole) for *subject, part, whole in connection.execute(query)}

    def has_any_before(self, connection: Connection, second: int) -> bool:
        cell = self.table.c
        query = select(cell.bucket).where(cell.span == MINUTE, cell.bucket < second).limit(1)
        return connection.scalar(query) is not None

    def standings(self, connection: Connection, now: int) -> dict[Subject, Standing]:
        cell = self.table.c
        remembered = and_(cell.span == DAY, cell.bucket.between(now - MEMORY - DAY, now))
        query = select(
            *self.subject,
            cell.label,
            func.max(case((self.succeeded, cell.last_at), else_=0)),
            func.max(case((self.failed, cell.last_at), else_=0)),
        )
        found: dict[Subject, Standing] = {}
        rows = connection.execute(query.where(remembered).group_by(*self.subject, cell.label))
        for *subject, label, succeeded_at, failed_at in rows:
            known = found.get(tuple(subject), Standing())
            failure = (failed_at, label) if failed_at > known.failed_at else known[1:]
            found[tuple(subject)] = Standing(max(succeeded_at, known.succeeded_at), *failure)
        return found

    def spells(self, connection: Connection, subject: Subject, succeeded_at: int, now: int) -> list[Spell]:
        """The latest first."""
        cell = self.table.c
        start = succeeded_at // SECOND or now - MEMORY
        next_hour, next_day = (start // HOUR + 1) * HOUR, (start // DAY + 1) * DAY
        since_then = or_(  # minutes up to the next whole hour, hours up to the next whole day, then days
            and_(cell.span == MINUTE, cell.bucket > start - MINUTE, cell.bucket < next_hour),
            and_(cell.span == HOUR, cell.bucket >= next_hour, cell.bucket < next_day),
            and_(cell.span == DAY, cell.bucket >= next_day),
        )
        query = select(
            cell.label,
            func.sum(self.number),
            func.sum(case((cell.first_at > succeeded_at, self.number), else_=1)),
            func.min(cell.first_at),
            func.max(cell.last_at),
        )
        query = query.where(since_then, self._of(subject), self.failed, cell.last_at > succeeded_at)
        rows = connection.execute(query.group_by(cell.label).order_by(func.max(cell.last_at).desc()))
        return [Spell(label, *map(int, figures)) for label, *figures in rows]

    def latest(self, connection: Connection, subject: Subject, spell: Spell) -> str | int | None:
        """The id of the spell's latest run or event."""
        cell = self.table.c
        query = select(self.reference).where(
            cell.span == DAY,
            cell.bucket == spell.last_at // SECOND // DAY * DAY,
            cell.label == spell.label,
            self._of(subject),
            self.failed,
        )
        found: str | int | None = connection.scalar(query.order_by(cell.last_at.desc()).limit(1))
        return found

    def _in(self, periods: Periods) -> ColumnElement[bool]:
        cell, end = self.table.c, periods.since + periods.step * periods.number
        return and_(cell.span == periods.span, cell.bucket >= periods.since, cell.bucket < end)

    def _of(self, subject: Subject) -> ColumnElement[bool]:
        return and_(*(column == value for column, value in zip(self.subject, subject, strict=True)))


RUNS = Ledger(
    run_counts,
    subject=(run_counts.c.agent, run_counts.c.surface),
    outcome=run_counts.c.state,
    number=run_counts.c.runs,
    reference=run_counts.c.last_run,
    succeeded=run_counts.c.state == State.SUCCEEDED.value,
    failed=run_counts.c.state == State.FAILED.value,
)
RELAY = Ledger(
    relay_counts,
    subject=(relay_counts.c.upstream,),
    outcome=relay_counts.c.remedy,
    number=relay_counts.c.events,
    reference=relay_counts.c.last_event,
    succeeded=relay_counts.c.type == "relay.recovered",
    failed=relay_counts.c.type == "relay.failure",
)
