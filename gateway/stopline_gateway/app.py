"""The HTTP application. It has no middleware, so the relay pays for no check but its own."""

from aiohttp import web

from stopline_gateway import dashboard, summary
from stopline_gateway.api import (
    agents,
    classify,
    metrics,
    next_steps,
    openapi,
    relay,
    reload,
    reports,
    runs,
    session,
    starting,
    status,
    streams,
)
from stopline_gateway.api.gateway import GATEWAY, Gateway
from stopline_gateway.api.routing import ROUTES, add_routes, unmatched


def create_app(gateway: Gateway) -> web.Application:
    app = web.Application(client_max_size=gateway.config.limits.body_bytes)
    app[GATEWAY] = gateway
    app[ROUTES] = []
    for module in (
        starting,
        next_steps,
        runs,
        agents,
        reload,
        reports,
        streams,
        relay,
        classify,
        session,
        status,
        openapi,
    ):
        add_routes(app, module.ROUTES)
    gateway.relay.install(app)
    for part in (metrics, summary, dashboard):
        part.install(app, gateway)
    app.router.add_route("*", "/{path:.*}", unmatched)
    return app
