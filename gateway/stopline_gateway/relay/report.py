"""What `GET /v1/relay` gives: the journal's totals for a window, and how each upstream stands now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, func, select

from stopline.relay.events import RequestOutcome
from stopline.relay.health import Availability
from stopline.relay.upstream import Upstream
from stopline.wires.tokens import Tokens
from stopline_gateway.journal.tables import relay_request_counts, relay_try_counts
from stopline_gateway.journal.windows import Periods, Window
from stopline_gateway.relay.availability import Skip, UpstreamState
from stopline_gateway.relay.stories import RelayUsage


@dataclass(slots=True, kw_only=True)
class RequestCounts:
    """Requests, by what their callers got. `diverted` is the part of `succeeded` that a fallback served."""

    total: int = 0
    succeeded: int = 0
    diverted: int = 0
    failed: int = 0
    cut: int = 0
    gave_up: int = 0
    cancelled: int = 0
    passed: int = 0
    refused: int = 0

    def add(self, outcome: str, requests: int, diverted: int) -> None:
        self.total += requests
        self.diverted += diverted
        if hasattr(self, outcome):  # a newer replica may know more
            setattr(self, outcome, getattr(self, outcome) + requests)


@dataclass(slots=True, kw_only=True)
class RequestBucket(RequestCounts):
    start: datetime


@dataclass(slots=True, kw_only=True)
class RelayRow:
    """`requests` were meant for it. `tries`, `failures` and `usage` are of what it really got."""

    name: str
    requests: RequestCounts = field(default_factory=RequestCounts)
    tries: int = 0
    failures: int = 0
    usage: RelayUsage = field(default_factory=RelayUsage)


@dataclass(slots=True, kw_only=True)
class StateRow(RelayRow):
    state: Availability


@dataclass(slots=True, kw_only=True)
class UpstreamRow(StateRow):
    fallback: list[str]
    keys: list[StateRow]
    models: list[StateRow]
    skips: list[Skip]


@dataclass(slots=True, kw_only=True)
class RelayReport:
    """Counts are of all replicas. Each `state` and `skips` is as this replica sees it now."""

    window: Window
    since: datetime
    step: int
    requests: RequestCounts
    usage: RelayUsage
    buckets: list[RequestBucket]
    upstreams: list[UpstreamRow]
    callers: list[RelayRow]


class _Rows:
    """Finds or makes the rows that a cell of the counts adds to."""

    def __init__(self, upstreams: Mapping[str, Upstream], states: Mapping[str, UpstreamState]) -> None:
        self.upstreams: dict[str, UpstreamRow] = {}
        self.callers: dict[str, RelayRow] = {}
        self._config = upstreams
        self._states = states
        self._parts: dict[tuple[str, str, str], StateRow] = {}

    def upstream(self, name: str) -> UpstreamRow:
        if name not in self.upstreams:
            config, state = self._config.get(name), self._states.get(name)
            self.upstreams[name] = UpstreamRow(
                name=name,
                state=state.state() if state else Availability.IDLE,
                fallback=list(config.fallback) if config else [],
                keys=[],
                models=[],
                skips=state.skips if state else [],
            )
            for key in config.keys if config else ():
                self._part(name, "key", key.name)
        return self.upstreams[name]

    def of(self, upstream: str, key: str, model: str) -> tuple[RelayRow, ...]:
        row = self.upstream(upstream)
        return row, self._part(upstream, "key", key), self._part(upstream, "model", model)

    def caller(self, name: str) -> RelayRow:
        return self.callers.get(name) or self.callers.setdefault(name, RelayRow(name=name))

    def _part(self, upstream: str, kind: str, name: str) -> StateRow:
        if (row := self._parts.get((upstream, kind, name))) is None:
            state = self._states.get(upstream)
            row = StateRow(name=name, state=state.state(**{kind: name}) if state else Availability.IDLE)
            self._parts[upstream, kind, name] = row
            getattr(self.upstreams[upstream], f"{kind}s").append(row)
        return row


def relay_report(
    connection: Connection,
    window: Window,
    periods: Periods,
    configured: Sequence[str],
    upstreams: Mapping[str, Upstream],
    states: Mapping[str, UpstreamState],
) -> RelayReport:
    """It lists the `configured` upstreams, and the built-in ones that are in use."""
    rows, everything = _Rows(upstreams, states), RelayRow(name="")
    buckets = [RequestBucket(start=start) for start in periods.starts()]
    for name in [*configured, *(name for name, state in states.items() if state.skips)]:
        rows.upstream(name)
    requests, tries, place = relay_request_counts, relay_try_counts, ("upstream", "key", "model")
    for *where, outcome, number, diverted in _sums(connection, requests, periods, *place, "outcome"):
        # A refused request has no key, which would read as the caller's own.
        parts = (rows.upstream(where[0]),) if outcome == RequestOutcome.REFUSED else rows.of(*where)
        for row in (everything, *parts):
            row.requests.add(outcome, number, diverted)
    for caller, *counts in _sums(connection, requests, periods, "caller", "outcome"):
        rows.caller(caller).requests.add(*counts)
    for index, *counts in _sums(connection, requests, periods, periods.index(requests), "outcome"):
        buckets[index].add(*counts)
    for upstream, key, model, *counts in _sums(connection, tries, periods, *place):
        for row in (everything, *rows.of(upstream, key, model)):
            _add_tries(row, *counts)
    for caller, *counts in _sums(connection, tries, periods, "caller"):
        _add_tries(rows.caller(caller), *counts)
    return RelayReport(
        window=window,
        since=buckets[0].start,
        step=periods.step,
        requests=everything.requests,
        usage=everything.usage,
        buckets=buckets,
        upstreams=list(rows.upstreams.values()),
        callers=list(rows.callers.values()),
    )


def _sums(connection: Connection, counts: Table, periods: Periods, *groups: Any) -> Iterator[tuple[Any, ...]]:
    """Each group's values, and then the sum of every column that is no part of the table's key."""
    by = [counts.c[group] if isinstance(group, str) else group for group in groups]
    sums = [func.sum(column) for column in counts.c if not column.primary_key]
    for row in connection.execute(
        select(*by, *sums).where(periods.cells(counts)).group_by(*by).order_by(*by)
    ):
        yield *row[: len(by)], *map(int, row[len(by) :])


def _add_tries(row: RelayRow, tries: int, failures: int, *tokens: int) -> None:
    row.tries += tries
    row.failures += failures
    for name, number in zip(Tokens._fields, tokens, strict=True):
        setattr(row.usage, name, getattr(row.usage, name) + number)
