"""The summary's upstreams. Their health is what the relay itself goes by, so it lapses when that does."""

from collections.abc import Mapping

from sqlalchemy import Connection, func, select

from stopline.relay.events import Remedy
from stopline.relay.health import FAILURES_IN_A_ROW, Availability
from stopline.runs.advice import label_advice
from stopline_gateway.journal.tables import datetime_of, relay_counts
from stopline_gateway.journal.windows import Periods
from stopline_gateway.relay.availability import UpstreamState
from stopline_gateway.relay.report import UpstreamRow
from stopline_gateway.summary.models import Alarm, HealthLevel, Remedies, UpstreamSummary

_REMEDY_FIELDS: dict[str, str] = {
    Remedy.RETRY: "retries",
    Remedy.FALLBACK: "fallbacks",
    Remedy.ERROR: "errors",
    Remedy.CUT: "errors",
}


def upstream_alarms(row: UpstreamRow) -> list[Alarm]:
    """A caller's own bad key or header is not the upstream's fault."""
    return [
        Alarm(
            subject="upstream",
            name=row.name,
            key=skip.key,
            model=skip.model,
            label=skip.label,
            detail=skip.detail,
            stop=skip.stop,
            count=skip.failures,
            since=skip.since,
            resets_at=skip.resets_at,
            advice=label_advice(skip.label),
        )
        for skip in row.skips
        if not skip.callers_fault and (skip.stop or skip.failures >= FAILURES_IN_A_ROW)
    ]


def upstream_summaries(
    connection: Connection, rows: list[UpstreamRow], states: Mapping[str, UpstreamState], periods: Periods
) -> list[UpstreamSummary]:
    found = {
        row.name: UpstreamSummary(
            name=row.name,
            fallback=row.fallback,
            health=_level(row, states.get(row.name)),
            state=row.state,
            requests=row.requests,
            buckets=[Remedies() for _ in range(periods.number)],
        )
        for row in rows
    }
    cell, last_at = relay_counts.c, func.max(relay_counts.c.last_at)
    group = (cell.upstream, cell.remedy, cell.label, periods.index(relay_counts))
    query = select(*group, func.sum(cell.events), last_at).where(periods.cells(relay_counts))
    for name, remedy, label, index, tries, at in connection.execute(query.group_by(*group).order_by(last_at)):
        if (upstream := found.get(name)) and (field := _REMEDY_FIELDS.get(remedy)):
            upstream.last_label, upstream.last_failed_at = label, datetime_of(at)
            for total in (upstream, upstream.buckets[index]):
                setattr(total, field, getattr(total, field) + int(tries))
    return list(found.values())


def _level(row: UpstreamRow, state: UpstreamState | None) -> HealthLevel:
    if upstream_alarms(row):
        return HealthLevel.FAILING
    if (state and state.failed_last) or any(not skip.callers_fault for skip in row.skips):
        return HealthLevel.DEGRADED
    return HealthLevel.IDLE if row.state is Availability.IDLE else HealthLevel.HEALTHY
