"""Arranges the database's sums as a summary."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from stopline.relay.events import Remedy
from stopline.runs.record import Surface
from stopline_gateway.config.file import Config
from stopline_gateway.journal.queries import active_runs
from stopline_gateway.journal.tables import datetime_of
from stopline_gateway.summary.health import Assessment
from stopline_gateway.summary.ledgers import (
    DAY,
    HOUR,
    MINUTE,
    RELAY,
    RUNS,
    SECOND,
    Periods,
    Standing,
    Subject,
)
from stopline_gateway.summary.models import (
    AgentSummary,
    Alarm,
    Bucket,
    Health,
    LabelCount,
    Outcomes,
    Remedies,
    Runs,
    Summary,
    UpstreamSummary,
    Window,
)

MOST_CI_AGENTS = 50
MOST_LABELS = 50

_SHAPES = {  # the cells' span, a period's length, and how many periods
    Window.HOUR: (MINUTE, MINUTE, 60),
    Window.DAY: (HOUR, HOUR, 24),
    Window.WEEK: (HOUR, 4 * HOUR, 42),
    Window.MONTH: (DAY, DAY, 30),
}
_REMEDY_FIELDS: dict[str, str] = {
    Remedy.RETRY: "retries",
    Remedy.FALLBACK: "fallbacks",
    Remedy.ERROR: "errors",
    Remedy.CUT: "errors",
}


def summarise(
    connection: Connection, config: Config, troubles: Mapping[str, str], window: Window | None, now: int
) -> Summary:
    """`troubles` says, for each agent that cannot take a run, why not. `now` is in seconds."""
    window = window or _fitting_window(connection, now)
    periods = _periods(window, now)
    agents, upstreams = Assessment(connection, RUNS, now), Assessment(connection, RELAY, now)
    for name, why in troubles.items():
        agents.alarms[name, Surface.GATEWAY] = Alarm(
            subject="agent", name=name, surface=Surface.GATEWAY, detail=why
        )
    starts = range(periods.since, periods.since + periods.step * periods.number, periods.step)
    labels = RUNS.labels(connection, periods).most_common(MOST_LABELS)
    summary = Summary(
        window=window,
        since=datetime_of(periods.since * SECOND),
        step=periods.step,
        alarms=sorted([*upstreams.alarms.values(), *agents.alarms.values()], key=_most_urgent_first),
        runs=Runs(),
        buckets=[Bucket(start=datetime_of(start * SECOND)) for start in starts],
        labels=[LabelCount(label=label, count=count) for label, count in labels],
        agents=[],
        upstreams=_upstreams(connection, config, periods, upstreams),
    )
    _add_runs(summary, connection, config, periods, agents)
    return summary


def _periods(window: Window, now: int) -> Periods:
    """The last one is under way."""
    span, step, number = _SHAPES[window]
    return Periods(span, step, number, (now // step + 1 - number) * step)


def _fitting_window(connection: Connection, now: int) -> Window:
    since = _periods(Window.HOUR, now).since
    older = any(ledger.has_any_before(connection, since) for ledger in (RUNS, RELAY))
    return Window.DAY if older else Window.HOUR


def _add_runs(
    summary: Summary, connection: Connection, config: Config, periods: Periods, assessment: Assessment
) -> None:
    ended: dict[Subject, list[tuple[str, int, int]]] = defaultdict(list)
    for subject, state, index, number in RUNS.over_time(connection, periods):
        ended[subject].append((state, index, number))
        _add(number, state, summary.runs, summary.buckets[index])
    active = active_runs(connection)
    for (_, state), number in active.items():
        _add(number, state, summary.runs)

    configured: set[Subject] = {(name, Surface.GATEWAY) for name in config.agents}
    busiest = sorted(ended.keys() - configured, key=lambda it: (-sum(cell[2] for cell in ended[it]), it))
    for subject in {*configured, *busiest[:MOST_CI_AGENTS], *assessment.alarms}:
        name, surface = subject
        ours = surface == Surface.GATEWAY
        agent = AgentSummary(
            name=name,
            surface=surface,
            model=config.agents[name].model if subject in configured else None,
            queued=active[name, "queued"] if ours else 0,
            running=active[name, "running"] if ours else 0,
            buckets=[Outcomes() for _ in range(periods.number)],
            **_condition(assessment, subject),
        )
        for state, index, number in ended[subject]:
            _add(number, state, agent, agent.buckets[index])
        summary.agents.append(agent)
    summary.agents.sort(key=lambda agent: (*_worst_first(agent), agent.surface))


def _upstreams(
    connection: Connection, config: Config, periods: Periods, assessment: Assessment
) -> list[UpstreamSummary]:
    """Those in the config, and those of the built-in ones that are in use."""
    cells = RELAY.over_time(connection, periods)
    used = {*assessment.standings, *(cell[0] for cell in cells)}
    upstreams = {
        name: UpstreamSummary(
            name=name,
            fallback=list(config.upstreams[name].fallback) if name in config.upstreams else [],
            buckets=[Remedies() for _ in range(periods.number)],
            **_condition(assessment, (name,)),
        )
        for name in {*config.upstreams, *(name for (name,) in used)}
    }
    for (name,), remedy, index, number in cells:
        if field := _REMEDY_FIELDS.get(remedy):
            _add(number, field, upstreams[name], upstreams[name].buckets[index])
    return sorted(upstreams.values(), key=_worst_first)


def _condition(assessment: Assessment, subject: Subject) -> dict[str, Any]:
    standing = assessment.standings.get(subject, Standing())
    return {
        "health": assessment.health(subject),
        "last_label": standing.label,
        "last_failed_at": datetime_of(standing.failed_at) if standing.failed_at else None,
    }


def _most_urgent_first(alarm: Alarm) -> tuple[bool, bool, bool, str]:
    """What cannot clear by itself leads, and the gateway's own trouble comes before a CI job's."""
    may_clear = alarm.label is not None and not alarm.stop
    return may_clear, alarm.surface == Surface.ACTION, alarm.subject == "agent", alarm.name


def _worst_first(row: AgentSummary | UpstreamSummary) -> tuple[bool, str]:
    """Only an alarm moves a row, so that a live table keeps still."""
    return row.health is not Health.FAILING, row.name


def _add(number: int, field: str, *sums: Outcomes | Remedies) -> None:
    for total in sums:
        setattr(total, field, getattr(total, field) + number)
