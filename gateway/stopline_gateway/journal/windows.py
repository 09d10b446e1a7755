"""Windows of time over a table of counts. Summing one costs the same however many runs it holds."""

import math
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, Table, and_, case, or_

from stopline_gateway.journal.tables import SPANS, datetime_of

MINUTE, HOUR, DAY = SPANS
SECOND = 1_000_000  # in stored times


class Window(StrEnum):
    HOUR = "1h"
    DAY = "24h"
    WEEK = "7d"
    MONTH = "30d"


_LENGTH_AND_STEP = {
    Window.HOUR: (HOUR, MINUTE),
    Window.DAY: (DAY, HOUR),
    Window.WEEK: (7 * DAY, 4 * HOUR),
    Window.MONTH: (30 * DAY, DAY),
}


@dataclass(frozen=True)
class Periods:
    """A window, cut at each multiple of `step` seconds. So its first and last periods are partial."""

    since: int  # in seconds, on a whole minute
    step: int
    number: int

    @classmethod
    def of(cls, window: Window, now: int, retention: float = math.inf) -> "Periods":
        length, step = _LENGTH_AND_STEP[window]
        since = max((now - length) // MINUTE * MINUTE, first_whole_minute(now, retention))
        return cls(since, step, now // step - since // step + 1)

    def starts(self) -> list[datetime]:
        first = self.since // self.step * self.step
        return [datetime_of(max(first + n * self.step, self.since) * SECOND) for n in range(self.number)]

    def cells(self, counts: Table) -> ColumnElement[bool]:
        """The rows that cover the window once, none of them across two periods."""
        return cells_since(counts, self.since, widest=self.step)

    def index(self, counts: Table) -> ColumnElement[int]:
        """A row's period. What a fast clock has dated ahead falls in the last."""
        index = counts.c.bucket // self.step - self.since // self.step
        return case((index < self.number, index), else_=self.number - 1).label("period")


def first_whole_minute(now: int, retention: float) -> int:
    """Earlier counts may include runs that `retention` has pruned."""
    return min(int(max(0, now - retention)) // MINUTE + 1, now // MINUTE) * MINUTE


def cells_since(counts: Table, since: int, widest: int = DAY) -> ColumnElement[bool]:
    """Minutes up to the next whole hour, hours up to the next whole day, and then days."""
    cell = counts.c
    spans = [span for span in SPANS if span <= widest]
    edges = [math.ceil(since / span) * span for span in spans]
    narrow = (
        and_(cell.span == span, cell.bucket >= start, cell.bucket < end)
        for span, start, end in zip(spans, edges, edges[1:], strict=False)
    )
    return or_(*narrow, and_(cell.span == spans[-1], cell.bucket >= edges[-1]))
