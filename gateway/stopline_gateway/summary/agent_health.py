"""Which agents need a person, and how the others stand. Verdicts are read, never remade."""

from collections import defaultdict
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, and_, case, func, select, true

from stopline.runs.advice import advice
from stopline.runs.record import State
from stopline.verdict import Label
from stopline_gateway.contract import RECORD
from stopline_gateway.journal.queries import record_of
from stopline_gateway.journal.tables import datetime_of, run_counts, runs
from stopline_gateway.journal.windows import DAY, MINUTE, SECOND, cells_since, first_whole_minute
from stopline_gateway.summary.models import Alarm, HealthLevel

FAILURES_IN_A_ROW = 3
DEGRADED_SHARE = 0.1
RECENT_SECONDS = 15 * MINUTE
MEMORY_SECONDS = 30 * DAY
MOST_ALARMS = 50  # CI jobs choose their agents' names
_LONGEST_WAIT = 3650 * DAY  # a longer one may not fit in a date

_CELL = run_counts.c
_SUCCEEDED = _CELL.state == State.SUCCEEDED.value
# An interrupted run says nothing of its agent: most often the gateway was restarted.
_FAILED = and_(_CELL.state == State.FAILED.value, _CELL.label != Label.INTERRUPTED.value)


class Workplace(NamedTuple):
    """An agent in one repository, which has its own keys and so its own alarms."""

    agent: str
    surface: str
    repository: str  # empty if its runs name none


class LastEndings(NamedTuple):
    """When an agent last succeeded and last failed, as stored times, or 0."""

    succeeded_at: int = 0
    failed_at: int = 0
    label: str | None = None  # of that failure

    def merged(self, other: "LastEndings") -> "LastEndings":
        _, failed_at, label = max(self, other, key=lambda endings: endings.failed_at)
        return LastEndings(max(self.succeeded_at, other.succeeded_at), failed_at, label)

    @property
    def down(self) -> bool:
        return self.failed_at > self.succeeded_at


class FailedRuns(NamedTuple):
    """The failures with one label since the last success."""

    label: str
    number: int
    first_at: int
    last_at: int


class AgentHealth:
    """How the agents stand at `now`, in seconds. With a `caller`, only its own runs count."""

    def __init__(self, connection: Connection, caller: str | None, now: int, retention: float) -> None:
        self._connection = connection
        self._caller = caller
        self._now = now
        self._earliest = max((now - MEMORY_SECONDS) // DAY * DAY, first_whole_minute(now, retention))
        self._endings = self._last_endings()
        down = sorted(((it.failed_at, place) for place, it in self._endings.items() if it.down), reverse=True)
        self.alarms = [alarm for _, place in down[:MOST_ALARMS] if (alarm := self._alarm(place))]
        self._degraded = {place[:2] for _, place in down} | self._often_failing()
        self.last_endings = defaultdict[tuple[str, str], LastEndings](LastEndings)  # by agent and surface
        for place, endings in self._endings.items():
            self.last_endings[place[:2]] = self.last_endings[place[:2]].merged(endings)

    def level(self, agent: str, surface: str) -> HealthLevel:
        if any((alarm.name, alarm.surface) == (agent, surface) for alarm in self.alarms):
            return HealthLevel.FAILING
        if (agent, surface) in self._degraded:
            return HealthLevel.DEGRADED
        return HealthLevel.HEALTHY if self.last_endings[agent, surface].succeeded_at else HealthLevel.IDLE

    def _cells(self, since: int) -> ColumnElement[bool]:
        cells = cells_since(run_counts, since)
        return cells if self._caller is None else and_(cells, _CELL.caller == self._caller)

    def _last_endings(self) -> dict[Workplace, LastEndings]:
        group = (_CELL.agent, _CELL.surface, _CELL.repository, _CELL.label)
        latest = (func.max(case((ending, _CELL.last_at), else_=0)) for ending in (_SUCCEEDED, _FAILED))
        query = select(*group, *latest).where(self._cells(self._earliest)).group_by(*group)
        found = defaultdict[Workplace, LastEndings](LastEndings)
        for agent, surface, repository, label, succeeded_at, failed_at in self._connection.execute(query):
            place = Workplace(agent, surface, repository)
            found[place] = found[place].merged(LastEndings(succeeded_at, failed_at, label))
        return found

    def _often_failing(self) -> set[tuple[str, str]]:
        failed = func.sum(case((_FAILED, _CELL.runs), else_=0))
        query = select(_CELL.agent, _CELL.surface, failed, func.sum(_CELL.runs))
        query = query.where(self._cells(self._now - RECENT_SECONDS), _FAILED | _SUCCEEDED)
        rows = self._connection.execute(query.group_by(_CELL.agent, _CELL.surface))
        return {(agent, surface) for agent, surface, part, whole in rows if part / whole >= DEGRADED_SHARE}

    def _alarm(self, place: Workplace) -> Alarm | None:
        failures = self._failures_since_success(place)
        candidates = [alarm for failed in failures if (alarm := self._candidate(place, failed))]
        stopped = [alarm for alarm in candidates if alarm.stop]
        persistent = sum(failed.number for failed in failures) >= FAILURES_IN_A_ROW
        return next(iter(stopped or (candidates if persistent else ())), None)

    def _failures_since_success(self, place: Workplace) -> list[FailedRuns]:
        """The latest first. The counts cannot split the minute of the success, so its runs are read."""
        succeeded_at = self._endings[place].succeeded_at
        next_minute = (succeeded_at // SECOND // MINUTE + 1) * MINUTE if succeeded_at else self._earliest
        counted = select(_CELL.label, func.sum(_CELL.runs), func.min(_CELL.first_at), func.max(_CELL.last_at))
        counted = counted.where(self._cells(next_minute), _FAILED, _of(place)).group_by(_CELL.label)
        found = {
            label: FailedRuns(label, *map(int, rest)) for label, *rest in self._connection.execute(counted)
        }
        for run in self._ended_between(succeeded_at + 1, next_minute * SECOND) if succeeded_at else ():
            ours = Workplace(run.agent, run.surface, run.repository or "") == place
            if ours and run.state == State.FAILED and run.label != Label.INTERRUPTED:
                _, number, first_at, last_at = found.get(run.label) or (None, 0, run.ended_at, run.ended_at)
                times = min(first_at, run.ended_at), max(last_at, run.ended_at)
                found[run.label] = FailedRuns(run.label, number + 1, *times)
        return sorted(found.values(), key=lambda failed: -failed.last_at)

    def _ended_between(self, start: int, end: int) -> list[Row[Any]]:
        """Selected by time alone: given more, SQLite picks an index that reads all of an agent's runs."""
        names = ("agent", "surface", "repository", "caller", "state", "label", "ended_at")
        query = select(*(runs.c[name] for name in names)).where(
            runs.c.ended_at >= start, runs.c.ended_at < end
        )
        return [run for run in self._connection.execute(query) if self._caller in (None, run.caller)]

    def _candidate(self, place: Workplace, failed: FailedRuns) -> Alarm | None:
        """None once it is over: a day after its last failure, or when its announced wait ends."""
        latest = self._connection.scalar(
            select(_CELL.last_run).where(
                _CELL.span == MINUTE,
                _CELL.bucket == failed.last_at // SECOND // MINUTE * MINUTE,
                _CELL.last_at == failed.last_at,
                _CELL.label == failed.label,
                _of(place),
                true() if self._caller is None else _CELL.caller == self._caller,
            )
        )
        stored = latest and record_of(self._connection, latest)
        if not stored or not (failure := (record := RECORD.validate_json(stored)).failure):  # pruned
            return None
        last_at, wait = datetime_of(failed.last_at), min(failure.retry_after or 0, _LONGEST_WAIT)
        resets_at = record.resets_at
        if (
            not resets_at and wait >= MINUTE and not failure.retryable
        ):  # records before 1.1 have only the wait
            resets_at = last_at + timedelta(seconds=wait)
        if self._now >= (resets_at or last_at + timedelta(days=1)).timestamp():
            return None
        return Alarm(
            subject="agent",
            name=place.agent,
            surface=place.surface,
            repository=place.repository or None,
            label=failed.label,
            detail=failure.detail,
            stop=failure.stop,
            count=failed.number,
            since=datetime_of(failed.first_at),
            resets_at=resets_at,
            advice=record.advice or advice(failure, tools_ran=False),
            run=record.id,
        )


def _of(place: Workplace) -> ColumnElement[bool]:
    return and_(*(_CELL[name] == value for name, value in place._asdict().items()))
