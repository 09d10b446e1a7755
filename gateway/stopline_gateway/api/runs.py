"""Reading, listing and cancelling runs."""

import asyncio
import contextlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from aiohttp import web
from pydantic import Field
from sqlalchemy import Connection

from stopline.runs.record import Record
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.filters import Filters
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import Route, cursor_field, identity_of, json_response, parse_query, run_id
from stopline_gateway.contract import RUN_ID
from stopline_gateway.journal import ownership, queries
from stopline_gateway.journal.backend import News

_CANCEL_SECONDS = 10


class ListQuery(Filters):
    limit: int = Field(50, ge=1, le=500)
    cursor: str | None = cursor_field(rf"^-?[0-9]{{1,18}}\.{RUN_ID}$")
    total: bool = Field(False, description="Whether to count all the runs that match.")


@dataclass(frozen=True)
class RunPage:
    """Runs, newest first. Events after `last_event` tell of every later change."""

    runs: list[Record]
    next: str | None
    last_event: int
    total: int | None


async def visible_run(gateway: Gateway, request: web.Request) -> queries.Standing:
    """The run that the path names. To a caller, another's run does not exist."""
    run, caller = run_id(request), identity_of(request).caller
    standing = await gateway.journal.read(partial(queries.standing_of, run=run))
    if standing is None or caller not in (None, standing.caller):
        raise Problem(404, f"there is no run {run}")
    return standing


async def record_response(gateway: Gateway, standing: queries.Standing, status: int = 200) -> web.Response:
    record = standing.record
    if not standing.final:
        record = await gateway.journal.read(partial(queries.current_record, standing=standing))
    return json_response(record.encode(), status)


async def read_run(gateway: Gateway, request: web.Request) -> web.Response:
    return await record_response(gateway, await visible_run(gateway, request))


async def list_runs(gateway: Gateway, request: web.Request) -> web.Response:
    query = parse_query(request, ListQuery)
    wanted = query.for_identity(identity_of(request))
    return json_response(await gateway.journal.search(partial(_page, query=query, wanted=wanted)))


def _page(connection: Connection, query: ListQuery, wanted: queries.RunFilter) -> RunPage:
    created_at, _, run = (query.cursor or "").partition(".")
    before = queries.Position(int(created_at), run) if query.cursor else None
    last_event = queries.last_event(connection)  # first, so that following it repeats rather than misses
    records, end = queries.list_runs(connection, wanted, before, query.limit)
    written: list[Any] = [orjson.Fragment(record) for record in records]
    total = queries.count_runs(connection, wanted) if query.total else None
    return RunPage(written, f"{end.created_at}.{end.id}" if end else None, last_event, total)


async def cancel_run(gateway: Gateway, request: web.Request) -> web.Response:
    run, journal = run_id(request), gateway.journal
    # First, so that an agent can be stopped even while the journal is away.
    gateway.runner.cancel(run, identity_of(request).caller)
    standing = await visible_run(gateway, request)
    if standing.final:
        return await record_response(gateway, standing)
    await journal.write(
        partial(ownership.request_cancel, backend=journal.database.backend, replica=journal.replica, run=run)
    )
    journal.news[News.JOBS].set()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS):
            if final := await journal.final_record(run):
                return json_response(final.encode())
    return await record_response(gateway, standing, 202)


ROUTES = [
    Route(
        "GET",
        "/v1/runs",
        list_runs,
        Permission.READ_OWN,
        "List runs",
        query=ListQuery,
        responses={200: RunPage},
    ),
    Route(
        "GET", "/v1/runs/{id}", read_run, Permission.READ_OWN, "Read a run's record", responses={200: Record}
    ),
    Route(
        "POST",
        "/v1/runs/{id}/cancel",
        cancel_run,
        Permission.RUN,
        "Cancel a run: 200 once it has ended, 202 if it is still stopping",
        responses={200: Record, 202: Record},
    ),
]
