"""The agents: how they are, and pausing them."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from aiohttp import web

from stopline.runs.record import Failure, State
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import Route, identity_of, json_response
from stopline_gateway.journal import queries
from stopline_gateway.journal.queues import AgentQueue, read_queues


@dataclass(frozen=True)
class HeldQueue:
    """Why an agent's queued runs wait. If the provider is not back by `until`, they fail."""

    failure: Failure
    since: datetime
    until: datetime
    next_probe: datetime


@dataclass(frozen=True)
class AgentStatus:
    """Its health is as this replica sees it; its runs are counted across all replicas."""

    name: str
    kind: Literal["opencode", "command"]
    model: str | None
    healthy: bool
    detail: str | None
    running: int
    queued: int
    paused: bool
    paused_at: datetime | None
    held: HeldQueue | None


@dataclass(frozen=True)
class AgentList:
    agents: list[AgentStatus]


def held_queue(queue: AgentQueue) -> HeldQueue | None:
    hold = queue.hold
    return HeldQueue(hold.failure, hold.since, hold.until, hold.next_probe) if hold else None


async def list_agents(gateway: Gateway, request: web.Request) -> web.Response:
    identity = identity_of(request)
    names = [name for name in gateway.agents if identity.has_agent(name)]
    return json_response(AgentList(await _statuses(gateway, names, identity.caller)))


async def pause_agent(gateway: Gateway, request: web.Request) -> web.Response:
    await gateway.runner.queues.pause(name := _agent_name(gateway, request))
    return json_response((await _statuses(gateway, [name]))[0])


async def unpause_agent(gateway: Gateway, request: web.Request) -> web.Response:
    await gateway.runner.queues.unpause(name := _agent_name(gateway, request))
    return json_response((await _statuses(gateway, [name]))[0])


def _agent_name(gateway: Gateway, request: web.Request) -> str:
    if (name := request.match_info["name"]) not in gateway.agents:
        known = ", ".join(gateway.agents) or "none"
        raise Problem(404, f"there is no agent {name[:64]!r}; the config has: {known}")
    return name


async def _statuses(gateway: Gateway, names: Collection[str], caller: str | None = None) -> list[AgentStatus]:
    agents = {name: agent for name, agent in gateway.agents.items() if name in names}
    active = await gateway.journal.read(partial(queries.active_runs, caller=caller))
    queues = await gateway.journal.read(read_queues)
    troubles = await asyncio.gather(*(agent.trouble() for agent in agents.values()))
    return [
        AgentStatus(
            name,
            agent.kind,
            agent.config.model,
            healthy=trouble is None,
            detail=trouble and gateway.redactor.detail(trouble),
            running=active[name, State.RUNNING],
            queued=active[name, State.QUEUED],
            paused=queues[name].paused_at is not None,
            paused_at=queues[name].paused_at,
            held=held_queue(queues[name]),
        )
        for (name, agent), trouble in zip(agents.items(), troubles, strict=True)
    ]


_MANAGE = partial(Route, "POST", permission=Permission.MANAGE, responses={200: AgentStatus})
ROUTES = [
    Route(
        "GET", "/v1/agents", list_agents, Permission.READ_OWN, "List the agents", responses={200: AgentList}
    ),
    _MANAGE(
        "/v1/agents/{name}/pause", pause_agent, summary="Start none of an agent's runs; they stay queued"
    ),
    _MANAGE("/v1/agents/{name}/unpause", unpause_agent, summary="Start an agent's runs again"),
]
