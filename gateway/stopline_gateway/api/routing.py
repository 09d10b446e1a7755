"""A route is declared once; its access check, its errors and its OpenAPI entry follow from that."""

import asyncio
import codecs
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar, get_origin

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from stopline.json_values import has_more_values_than
from stopline_gateway.access.tokens import Identity, Permission
from stopline_gateway.api.gateway import GATEWAY, Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.config.types import Section
from stopline_gateway.contract import RUN_ID, to_json
from stopline_gateway.errors import (
    AgentUnavailableError,
    BusyError,
    ConflictError,
    JournalUnavailableError,
    describe_faults,
    pattern,
)
from stopline_gateway.logs import fields, log

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

NO_NUL = pattern(r"^[^\x00]*$", "should hold no NUL")  # which PostgreSQL refuses in any text
_MOST_VALUES = 50_000
_BODY_SECONDS = 60
_LARGE_BODY = 1 << 18  # bytes; parsing more would hold up the event loop
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Input(Section):
    """A misspelt filter or field is an error: ignoring it would give a wrong answer."""

    model_config = ConfigDict(defer_build=True)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[[Gateway, web.Request], Awaitable[web.StreamResponse]]
    permission: Permission | None
    summary: str = ""
    query: type[BaseModel] | None = None
    body: Any = None
    headers: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # each with its JSON Schema
    responses: Mapping[int, Any] = field(
        default_factory=dict
    )  # a type, a media type, `None` or a tuple of them


ROUTES = web.AppKey("routes", list[Route])
_IDENTITY = web.RequestKey("identity", Identity)


def cursor_field(expression: str) -> Any:
    shape = pattern(expression, "should be the `next` of an earlier page")
    return Field(None, pattern=shape, description="A page's `next`.")


def add_routes(app: web.Application, routes: Iterable[Route]) -> None:
    for route in routes:
        app[ROUTES].append(route)
        app.router.add_route(route.method, route.path, partial(_answer, route))
        if route.method == "GET" and route.permission is None:
            app.router.add_route("HEAD", route.path, partial(_answer, route))


async def _answer(route: Route, request: web.Request) -> web.StreamResponse:
    gateway = request.app[GATEWAY]
    try:
        if refusal := gateway.access.browser_refusal(request, page=route.permission is None):
            raise Problem(403, refusal)
        if route.path == "/" and "token" in request.query:
            return _sign_in_by_link(gateway, request)
        if route.permission:
            request[_IDENTITY] = _authorized(gateway.access.identity_behind(request), route.permission)
        return await route.handler(gateway, request)
    except Problem as problem:
        return Problem(
            problem.status, gateway.redactor.redact(problem.detail), problem.retry_after
        ).response()
    except BusyError as error:
        return Problem(429, str(error)).response()
    except ConflictError as error:
        return Problem(409, str(error)).response()
    except AgentUnavailableError as error:
        return Problem(503, gateway.redactor.detail(str(error))).response()
    except JournalUnavailableError as error:
        return Problem(503, f"the journal is unavailable: {gateway.redactor.detail(str(error))}").response()
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        log.exception("a request failed", extra=fields(route=f"{route.method} {route.path}"))
        return Problem(500, "the gateway met a fault of its own; its log has the cause").response()


def identity_of(request: web.Request) -> Identity:
    """Who is asking, on a route that has a permission."""
    return request[_IDENTITY]


def _authorized(identity: Identity | None, permission: Permission) -> Identity:
    if identity is None:
        raise Problem(401, "the token is missing or wrong: send Authorization: Bearer with STOPLINE_TOKEN")
    if not identity.role.may(permission):
        raise Problem(403, f"{identity.role.token_name} does not allow this")
    return identity


def _sign_in_by_link(gateway: Gateway, request: web.Request) -> web.Response:
    """The redirect takes the token out of the address bar."""
    identity = gateway.access.identify(request.query["token"])
    response = web.Response(status=303, headers=_PRIVATE | {"Location": "/?signin=failed"})
    if identity and identity.role.may(Permission.READ_OWN):
        response.headers["Location"] = "/"
        gateway.access.sign_in(identity, request, response)
    return response


async def unmatched(request: web.Request) -> web.Response:
    allowed: set[str] = set()
    for resource in request.app.router.resources():
        allowed |= (await resource.resolve(request))[1] - {"*"}
    if not allowed:
        return Problem(404, "there is no such route; /openapi.json lists them").response()
    response = Problem(405, f"this route takes {', '.join(sorted(allowed))}").response()
    response.headers["Allow"] = ", ".join(sorted(allowed))
    return response


def run_id(request: web.Request) -> str:
    if not re.fullmatch(RUN_ID, request.match_info["id"]):
        raise Problem(404, "there is no such run: an id is at most 64 letters, digits, '_' and '-'")
    return request.match_info["id"]


def parse_query(request: web.Request, model: type[M]) -> M:
    given: dict[str, Any] = {}
    for name, value in request.query.items():
        if name in model.model_fields and get_origin(model.model_fields[name].annotation) is list:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise Problem(422, f"{name[:64]} is given more than once")
        else:
            given[name] = value
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise Problem(422, describe_faults(error)) from None


async def parse_body(request: web.Request, shape: type[T]) -> T:
    request = request.clone(client_max_size=request.app[GATEWAY].config.limits.body_bytes)
    too_large = Problem(413, f"the body is over {request.client_max_size} bytes (limits.body_bytes)")
    if (request.content_length or 0) > request.client_max_size:
        raise too_large
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise Problem(415, "send the body without Content-Encoding")
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            body = await request.read() or (b"{}" if may_be_empty(shape) else b"")
        if len(body) > _LARGE_BODY:
            return await asyncio.to_thread(_parsed, body, shape)
        return _parsed(body, shape)
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise Problem(408, f"the body took more than {_BODY_SECONDS} s to arrive") from None
    except web.RequestPayloadError:
        raise Problem(400, "the body's framing is broken") from None
    except ValidationError as error:
        malformed = error.errors(include_input=False)[0]["type"] == "json_invalid"
        raise Problem(400 if malformed else 422, describe_faults(error)) from None


def _parsed(body: bytes, shape: type[T]) -> T:
    if has_more_values_than(_MOST_VALUES, body):
        raise Problem(413, f"the body holds more than {_MOST_VALUES} JSON values")
    parsed: T = _adapter(shape).validate_json(body.removeprefix(codecs.BOM_UTF8), strict=True)  # type: ignore[arg-type]
    return parsed


def may_be_empty(shape: Any) -> bool:
    return issubclass(shape, BaseModel) and not any(
        field.is_required() for field in shape.model_fields.values()
    )


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def json_response(value: object, status: int = 200) -> web.Response:
    """`bytes` are taken as JSON that is already written."""
    if isinstance(value, BaseModel):
        value = value.model_dump_json().encode()
    body = value if isinstance(value, bytes) else to_json(value)
    return web.Response(body=body, status=status, content_type="application/json", headers=_PRIVATE)
