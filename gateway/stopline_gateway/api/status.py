"""How the gateway and its agents are."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from aiohttp import web

from stopline.runs.record import State
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.routing import Route, json_response
from stopline_gateway.journal import queries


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


@dataclass(frozen=True)
class AgentList:
    agents: list[AgentStatus]


@dataclass(frozen=True)
class Readiness:
    ready: bool
    journal: Literal["ok", "failing"]


async def list_agents(gateway: Gateway, request: web.Request) -> web.Response:
    active = await gateway.journal.read(queries.active_runs)
    troubles = await asyncio.gather(*(agent.trouble() for agent in gateway.agents.values()))
    agents = [
        AgentStatus(
            name,
            agent.kind,
            agent.config.model,
            healthy=trouble is None,
            detail=trouble and gateway.redactor.detail(trouble),
            running=active[name, State.RUNNING],
            queued=active[name, State.QUEUED],
        )
        for (name, agent), trouble in zip(gateway.agents.items(), troubles, strict=True)
    ]
    return json_response(AgentList(agents))


async def liveness(gateway: Gateway, request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def readiness(gateway: Gateway, request: web.Request) -> web.Response:
    # Replicas lose their database together. Were all then unready, the relay would go down with it.
    ready = not gateway.draining.is_set()
    return json_response(
        Readiness(ready, "failing" if gateway.journal.failing else "ok"), 200 if ready else 503
    )


ROUTES = [
    Route("GET", "/v1/agents", list_agents, Permission.READ, "List the agents", responses={200: AgentList}),
    Route("GET", "/healthz", liveness, None, "Whether the process answers", responses={200: "text/plain"}),
    Route(
        "GET",
        "/readyz",
        readiness,
        None,
        "Whether to send it traffic",
        responses={200: Readiness, 503: Readiness},
    ),
]
