"""The probes for load balancers and orchestrators."""

from dataclasses import dataclass
from typing import Literal

from aiohttp import web

from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.routing import Route, json_response


@dataclass(frozen=True)
class Readiness:
    ready: bool
    journal: Literal["ok", "failing"]


async def liveness(gateway: Gateway, request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def readiness(gateway: Gateway, request: web.Request) -> web.Response:
    # Replicas lose their database together. Were all then unready, the relay would go down with it.
    ready = not gateway.draining.is_set()
    return json_response(
        Readiness(ready, "failing" if gateway.journal.failing else "ok"), 200 if ready else 503
    )


ROUTES = [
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
