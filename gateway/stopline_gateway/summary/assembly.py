"""Arranges the database's sums, and what this replica knows, as a summary."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy import Connection, select

from stopline.relay.upstream import Upstream
from stopline.runs.advice import advice
from stopline.runs.record import Surface
from stopline_gateway.access.tokens import Identity
from stopline_gateway.api.agents import held_queue
from stopline_gateway.config.file import Config
from stopline_gateway.journal.queries import active_runs
from stopline_gateway.journal.queues import AgentQueue, Hold, read_queues
from stopline_gateway.journal.tables import datetime_of, relay_counts, relay_request_counts, run_counts
from stopline_gateway.journal.windows import MINUTE, Periods, Window
from stopline_gateway.relay.availability import UpstreamState
from stopline_gateway.relay.report import relay_report
from stopline_gateway.summary.agent_health import AgentHealth
from stopline_gateway.summary.models import AgentSummary, Alarm, HealthLevel, Summary, UpstreamSummary
from stopline_gateway.summary.run_sums import RunSums, count, ended
from stopline_gateway.summary.upstreams import upstream_alarms, upstream_summaries

MOST_ROWS = 50  # of labels, of callers, and of agents that are not in the config


class Present(NamedTuple):
    """What the summary needs that the journal does not hold."""

    now: int  # in seconds
    config: Config
    troubles: Mapping[str, str]  # for each agent that cannot take a run, why not
    upstreams: Mapping[str, Upstream]
    upstream_states: Mapping[str, UpstreamState]


def summarise(connection: Connection, present: Present, viewer: Identity, window: Window | None) -> Summary:
    """A caller sees its own runs and agents, and no upstream."""
    config = present.config
    window = window or _fitting_window(connection, present.now)
    periods = Periods.of(window, present.now, config.retention)
    sums = RunSums(connection, periods, viewer.caller)
    health = AgentHealth(connection, viewer.caller, present.now, config.retention)
    all_queues = read_queues(connection)
    queues = {name: all_queues[name] for name in config.agents if viewer.has_agent(name)}
    _add_standing_alarms(health.alarms, queues, present.troubles)
    agents = _agents(connection, config, viewer.caller, queues, sums, health)
    upstreams = []
    if viewer.caller is None:
        known = (list(config.upstreams), present.upstreams, present.upstream_states)
        upstreams = relay_report(connection, window, periods, *known).upstreams
    alarms = [*health.alarms, *(alarm for row in upstreams for alarm in upstream_alarms(row))]
    summaries = upstream_summaries(connection, upstreams, present.upstream_states, periods)
    return Summary(
        window=window,
        since=sums.buckets[0].start,
        step=periods.step,
        alarms=sorted(alarms, key=_most_urgent_first),
        runs=sums.everything,
        buckets=sums.buckets,
        labels=sums.labels(MOST_ROWS),
        agents=sorted(agents, key=lambda agent: (*_worst_first(agent), agent.surface)),
        callers=sums.callers(MOST_ROWS),
        upstreams=sorted(summaries, key=_worst_first),
    )


def _fitting_window(connection: Connection, now: int) -> Window:
    since = Periods.of(Window.HOUR, now).since
    older = (
        connection.scalar(select(cell.bucket).where(cell.span == MINUTE, cell.bucket < since).limit(1))
        for cell in (run_counts.c, relay_counts.c, relay_request_counts.c)
    )
    return Window.DAY if any(older) else Window.HOUR


def _add_standing_alarms(
    alarms: list[Alarm], queues: Mapping[str, AgentQueue], troubles: Mapping[str, str]
) -> None:
    """An agent that is held, or cannot take a run, needs a person whatever its last runs did."""
    alarmed = {alarm.name for alarm in alarms if alarm.surface == Surface.GATEWAY}
    alarms += [
        _held(name, queue.hold) for name, queue in queues.items() if queue.hold and name not in alarmed
    ]
    alarms += [
        Alarm(subject="agent", name=name, surface=Surface.GATEWAY, detail=why)
        for name, why in troubles.items()
    ]


def _held(agent: str, hold: Hold) -> Alarm:
    return Alarm(
        subject="agent",
        name=agent,
        surface=Surface.GATEWAY,
        label=hold.failure.label,
        detail=hold.failure.detail,
        stop=hold.failure.stop,
        since=hold.since,
        resets_at=hold.resets_at,
        advice=advice(hold.failure, tools_ran=False),
    )


def _agents(
    connection: Connection,
    config: Config,
    caller: str | None,
    queues: Mapping[str, AgentQueue],
    sums: RunSums,
    health: AgentHealth,
) -> list[AgentSummary]:
    """Those that have a queue, an active run or an alarm, and the busiest of the others."""
    active = active_runs(connection, caller)
    for (_, state), number in active.items():
        count(sums.everything, state, number)
    listed = {(name, str(Surface.GATEWAY)) for name in [*queues, *(name for name, _ in active)]}
    others = sorted(sums.by_agent.keys() - listed, key=lambda agent: (-ended(sums.by_agent[agent]), agent))
    listed |= {*others[:MOST_ROWS], *((alarm.name, alarm.surface or "") for alarm in health.alarms)}

    def row(name: str, surface: str) -> AgentSummary:
        ours = surface == Surface.GATEWAY
        queue = queues.get(name, AgentQueue()) if ours else AgentQueue()
        _, failed_at, label = health.last_endings[name, surface]
        return AgentSummary(
            name=name,
            surface=surface,
            model=config.agents[name].model if ours and name in queues else None,
            health=health.level(name, surface),
            last_label=label,
            last_failed_at=datetime_of(failed_at) if failed_at else None,
            paused_at=queue.paused_at,
            held=held_queue(queue),
            queued=active[name, "queued"] if ours else 0,
            running=active[name, "running"] if ours else 0,
            buckets=sums.buckets_of(name, surface),
            **asdict(sums.by_agent[name, surface]),
        )

    return [row(*agent) for agent in listed]


def _most_urgent_first(alarm: Alarm) -> tuple[bool, bool, bool, str]:
    """What cannot clear by itself leads, and the gateway's own trouble comes before a CI job's."""
    may_clear = alarm.label is not None and not alarm.stop
    return may_clear, alarm.surface == Surface.ACTION, alarm.subject == "agent", alarm.name


def _worst_first(row: AgentSummary | UpstreamSummary) -> tuple[bool, str]:
    """Only an alarm moves a row, so that a live table keeps still."""
    return row.health is not HealthLevel.FAILING, row.name
