"""`GET /v1/summary`: what got done, what is failing and why, in one answer."""

import asyncio
import time
from functools import partial

from aiohttp import web

from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.routing import Route, add_routes, identity_of, json_response, parse_query
from stopline_gateway.runs.agents import ConfiguredAgent
from stopline_gateway.summary.assembly import Present, summarise
from stopline_gateway.summary.models import Summary, SummaryQuery

_CHECK_SECONDS = 0.5  # a server that hangs must not hold up the page that says so


def install(app: web.Application, gateway: Gateway) -> None:
    purpose = "Alarms, runs by outcome over time, tokens, and each agent's and upstream's health"
    route = Route(
        "GET",
        "/v1/summary",
        _summary,
        Permission.READ_OWN,
        purpose,
        query=SummaryQuery,
        responses={200: Summary},
    )
    add_routes(app, [route])


async def _summary(gateway: Gateway, request: web.Request) -> web.StreamResponse:
    window, viewer = parse_query(request, SummaryQuery).window, identity_of(request)
    agents = {name: agent for name, agent in gateway.agents.items() if viewer.has_agent(name)}
    found = await asyncio.gather(*map(_trouble, agents.values()))
    present = Present(
        now=int(time.time()),
        config=gateway.config,
        troubles={name: gateway.redactor.detail(why) for name, why in zip(agents, found, strict=True) if why},
        upstreams=gateway.relay.upstreams(),
        upstream_states=gateway.relay.states(),
    )
    summary = await gateway.journal.read(partial(summarise, present=present, viewer=viewer, window=window))
    return json_response(summary)


async def _trouble(agent: ConfiguredAgent) -> str | None:
    try:
        async with asyncio.timeout(_CHECK_SECONDS):
            return await agent.trouble()
    except TimeoutError:
        return f"{agent.config.opencode} is not answering" if agent.connected is False else None
