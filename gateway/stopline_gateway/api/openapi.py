"""`/openapi.json`, generated from the routes and their models."""

import asyncio
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter

from stopline.problems import MEDIA_TYPE, ProblemDocument
from stopline.runs.events import RunEvent
from stopline.runs.record import CONTRACT
from stopline_gateway.access.tokens import Role
from stopline_gateway.api import routing
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import Route, json_response
from stopline_gateway.contract import RUN_ID, to_json

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_written: list[bytes] = []


async def openapi(gateway: Gateway, request: web.Request) -> web.Response:
    if not _written:
        _written.append(to_json(await asyncio.to_thread(document, request.app[routing.ROUTES])))
    return json_response(_written[0])


def document(routes: Sequence[Route]) -> Schema:
    routes = [route for route in routes if route.responses]
    used = [shape for route in routes for shape in (route.query, route.body, *route.responses.values())]
    used = [each for shape in used for each in _alternatives(shape)]
    shapes: dict[Any, None] = dict.fromkeys([ProblemDocument, RunEvent, *filter(_is_json, used)])
    references, definitions = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(shape)) for shape in shapes], ref_template=_REFERENCE
    )
    schemas = {shape: reference for (shape, _), reference in references.items()}
    components = definitions["$defs"]
    queries = {shape: components.pop(shape.__name__) for shape in {r.query for r in routes} if shape}
    paths: dict[str, Schema] = {}
    for route in routes:
        operation = _operation(route, schemas, queries[route.query] if route.query else {})
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "stopline gateway",
            "version": CONTRACT,
            "description": "The data of a run's event on a stream is a RunEvent.",
        },
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _alternatives(shape: Any) -> tuple[Any, ...]:
    return shape if isinstance(shape, tuple) else (shape,)


def _is_json(shape: object) -> bool:
    return shape not in (None, Problem) and not isinstance(shape, str)


def _operation(route: Route, schemas: dict[Any, Schema], query: Schema) -> Schema:
    def response(status: int, shapes: Any) -> Schema:
        content: Schema = {}
        for shape in filter(None, _alternatives(shapes)):
            if shape is Problem:
                content[MEDIA_TYPE] = {"schema": schemas[ProblemDocument]}
            elif isinstance(shape, str):
                content[shape] = {}
            else:
                content["application/json"] = {"schema": schemas[shape]}
        return {"description": HTTPStatus(status).phrase} | ({"content": content} if content else {})

    responses = dict.fromkeys(_refusals(route), Problem) | dict(route.responses)
    operation: Schema = {
        "operationId": route.handler.__name__,
        "summary": route.summary,
        "parameters": _parameters(route, query),
        "responses": {str(status): response(status, responses[status]) for status in sorted(responses)},
    }
    if route.body:
        content = {"application/json": {"schema": schemas[route.body]}}
        operation["requestBody"] = {"required": not routing.may_be_empty(route.body), "content": content}
    if permission := route.permission:
        tokens = " or ".join(role.token_name for role in Role if role.may(permission))
        operation |= {"security": [{"token": []}], "description": f"Takes {tokens}."}
    return operation


def _refusals(route: Route) -> list[int]:
    return [
        403,
        *([401, 503] if route.permission else []),
        *([404] if "{" in route.path else []),
        *([400, 422] if route.query or route.body else []),
        *([408, 413, 415, 429] if route.body else []),
    ]


def _parameters(route: Route, query: Schema) -> list[Schema]:
    parameters = [{"name": name, "in": "header", "schema": schema} for name, schema in route.headers.items()]
    for name, schema in query.get("properties", {}).items():
        # A query string has no null: an optional parameter is just left out.
        plain = {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
        parameters.append({"name": name, "in": "query", "schema": plain | schema.get("anyOf", [{}])[0]})
    if "{id}" in route.path:
        schema = {"type": "string", "pattern": f"^{RUN_ID}$"}
        return [{"name": "id", "in": "path", "required": True, "schema": schema}, *parameters]
    if "{name}" in route.path:
        return [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}, *parameters]
    return parameters


ROUTES = [Route("GET", "/openapi.json", openapi, None)]
