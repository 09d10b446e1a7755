"""Sums of the runs that ended in a window. Their cost follows the window and its names, never the runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from stopline.runs.record import State
from stopline_gateway.journal.tables import run_counts
from stopline_gateway.journal.windows import Periods
from stopline_gateway.summary.models import Bucket, CallerSummary, EndedRuns, LabelCount, Runs, RunTotals

_CELL = run_counts.c


class RunSums:
    """With a `caller`, of its own runs only."""

    def __init__(self, connection: Connection, periods: Periods, caller: str | None) -> None:
        self._connection = connection
        self._cells = [periods.cells(run_counts), *([] if caller is None else [_CELL.caller == caller])]
        self.everything = Runs()
        self.buckets = [Bucket(start=start) for start in periods.starts()]
        self.by_agent = defaultdict[tuple[str, str], RunTotals](RunTotals)  # by name and surface
        self._agent_buckets = defaultdict[tuple[str, str], list[tuple[int, str, int]]](list)
        groups = (_CELL.agent, _CELL.surface, periods.index(run_counts))
        for agent, surface, index, state, rescued, number, *tokens in self._sums(*groups):
            for total in (self.everything, self.by_agent[agent, surface]):
                _add(total, state, rescued, number, *tokens)
            count(self.buckets[index], state, number)
            self._agent_buckets[agent, surface].append((index, state, number))

    def buckets_of(self, agent: str, surface: str) -> list[EndedRuns]:
        buckets = [EndedRuns() for _ in self.buckets]
        for index, state, number in self._agent_buckets[agent, surface]:
            count(buckets[index], state, number)
        return buckets

    def labels(self, most: int) -> list[LabelCount]:
        number = func.sum(_CELL.runs)
        query = select(_CELL.label, number).where(*self._cells, _CELL.state == State.FAILED.value)
        rows = self._connection.execute(
            query.group_by(_CELL.label).order_by(number.desc(), _CELL.label).limit(most)
        )
        return [LabelCount(label=label, count=int(failed)) for label, failed in rows]

    def callers(self, most: int) -> list[CallerSummary]:
        """The busiest first."""
        found: dict[str, CallerSummary] = {}
        for name, *figures in self._sums(_CELL.caller, only=[_CELL.caller != ""]):
            _add(found.setdefault(name, CallerSummary(name=name)), *figures)
        return sorted(found.values(), key=lambda caller: (-ended(caller), caller.name))[:most]

    def _sums(
        self, *groups: ColumnElement[Any], only: Iterable[ColumnElement[bool]] = ()
    ) -> Iterator[tuple[Any, ...]]:
        by = (*groups, _CELL.state, _CELL.rescued)
        sums = map(func.sum, (_CELL.runs, _CELL.input_tokens, _CELL.output_tokens))
        for row in self._connection.execute(select(*by, *sums).where(*self._cells, *only).group_by(*by)):
            yield *row[: len(by)], *map(int, row[len(by) :])


def ended(runs: EndedRuns) -> int:
    return runs.succeeded + runs.failed + runs.cancelled


def count(total: EndedRuns, state: str, number: int) -> None:
    setattr(total, state, getattr(total, state) + number)


def _add(
    total: RunTotals, state: str, rescued: bool, number: int, input_tokens: int, output_tokens: int
) -> None:
    count(total, state, number)
    total.rescued += number if rescued else 0
    total.input_tokens += input_tokens
    total.output_tokens += output_tokens
