"""Who a client is, and the cookie that lets a browser say so."""

from dataclasses import dataclass

from aiohttp import web

from stopline.runs.record import CONTRACT
from stopline.version import __version__
from stopline_gateway.access.tokens import Permission, Role
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.routing import Route, identity_of, json_response


@dataclass(frozen=True)
class Session:
    """The gateway's versions, and what the caller's token allows."""

    contract: str
    version: str
    role: Role
    caller: str | None
    may_run: bool  # false too for a caller that has no agents


async def read_session(gateway: Gateway, request: web.Request) -> web.Response:
    identity = identity_of(request)
    may_run = identity.role.may(Permission.RUN) and (identity.caller is None or bool(identity.agents))
    return json_response(Session(CONTRACT, __version__, identity.role, identity.caller, may_run))


async def sign_in(gateway: Gateway, request: web.Request) -> web.Response:
    response = await read_session(gateway, request)
    if "Authorization" in request.headers:  # a cookie must not be able to renew itself
        gateway.access.sign_in(identity_of(request), request, response)
    return response


async def sign_out(gateway: Gateway, request: web.Request) -> web.Response:
    response = web.Response(status=204)
    gateway.access.sign_out(request, response)
    return response


ROUTES = [
    Route(
        "GET", "/v1/session", read_session, Permission.READ_OWN, "Versions and role", responses={200: Session}
    ),
    Route(
        "POST",
        "/v1/session",
        sign_in,
        Permission.READ_OWN,
        "Trade a token for a cookie",
        responses={200: Session},
    ),
    Route("DELETE", "/v1/session", sign_out, Permission.READ_OWN, "Drop the cookie", responses={204: None}),
]
