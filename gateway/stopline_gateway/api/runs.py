"""Starting, reading, listing and cancelling runs."""

import asyncio
import contextlib
import hashlib
import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import orjson
from aiohttp import web
from pydantic import AwareDatetime, BeforeValidator, Field, field_validator
from sqlalchemy import Connection

from stopline.runs.record import Record, State, Surface
from stopline.verdict import Label
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import NO_NUL, Input, Route, json_response, parse_body, parse_query, run_id
from stopline_gateway.contract import RUN_ID, to_json
from stopline_gateway.errors import BusyError
from stopline_gateway.journal import ownership, queries
from stopline_gateway.journal.entries import Duplicate, Idempotency

_CANCEL_SECONDS = 10
_ADMISSION_SECONDS = 15
_KEY = r"[ -~]{1,255}"


def _rfc_3339(text: str) -> str:
    """pydantic would also take a bare number, so that `since=2027` meant some moment of 1970."""
    if not re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt]", text):
        raise ValueError("should be a time like 2027-01-31T14:00:00Z")
    return text.replace(" ", "+")  # the plus of an offset, in a URL that was typed by hand


Time = Annotated[AwareDatetime, BeforeValidator(_rfc_3339)]


class NewRun(Input):
    agent: str = Field(description="The name of an agent in the gateway's config.")
    prompt: str = Field(json_schema_extra={"pattern": r"\S"})

    @field_validator("prompt")
    @classmethod
    def _not_blank(cls, prompt: str) -> str:
        if not prompt or prompt.isspace():
            raise ValueError("is blank")
        return prompt


class StartQuery(Input):
    wait: bool = Field(
        False, description="Answer with the final record, and a status that tells the outcome."
    )


class ListQuery(Input):
    state: Literal["queued", "running", "active", "succeeded", "failed", "cancelled"] | None = None
    label: str | None = Field(None, pattern=NO_NUL)
    agent: str | None = Field(None, pattern=NO_NUL)
    surface: Surface | None = None
    q: str | None = Field(None, pattern=NO_NUL, max_length=300, description="Text to find, in any case.")
    since: Time | None = None
    until: Time | None = None
    limit: int = Field(50, ge=1, le=500)
    cursor: str | None = Field(None, pattern=rf"^-?[0-9]{{1,18}}\.{RUN_ID}$", description="A page's `next`.")


@dataclass(frozen=True)
class RunPage:
    """Runs, newest first. Events after `last_event` tell of every later change."""

    runs: list[Record]
    next: str | None
    last_event: int


async def start_run(gateway: Gateway, request: web.Request) -> web.Response:
    wait = parse_query(request, StartQuery).wait
    wanted = await parse_body(request, NewRun)
    idempotency = _idempotency(request, wanted)
    outcome = await _submit(gateway, wanted, idempotency)
    if isinstance(outcome, Record):
        run, record = outcome.id, to_json(outcome)
    elif idempotency and outcome.request == idempotency.request:
        run, record = outcome.run, (await standing_of(gateway, outcome.run)).record.encode()
    else:
        raise Problem(422, "this Idempotency-Key was already used for another agent or prompt")

    status = 202
    fresh = isinstance(outcome, Record) and gateway.runner.unfinished(run)
    # A gateway that stops first answers 202: the run goes on, and a 503 would invite a second one.
    if wait and (final := await gateway.journal.final_record(run, surely_unfinished=fresh)):
        record, status = final.encode(), _status_of(orjson.loads(final))
    response = json_response(record, status)
    response.headers["Location"] = f"/v1/runs/{run}"
    return response


async def _submit(gateway: Gateway, wanted: NewRun, idempotency: Idempotency | None) -> Record | Duplicate:
    try:
        if wanted.agent not in gateway.agents:
            known = ", ".join(gateway.agents) or "none"
            raise Problem(422, f"there is no agent {wanted.agent[:64]!r}; the config has: {known}")
        if gateway.draining.is_set():
            raise Problem(503, "this gateway is shutting down")
        async with asyncio.timeout(_ADMISSION_SECONDS):
            return await gateway.runner.submit(wanted.agent, wanted.prompt, idempotency)
    except TimeoutError:
        raise Problem(
            503, "the journal has not said whether it took the run: ask again with the same Idempotency-Key"
        ) from None
    except (Problem, BusyError):  # a repeated request needs no room
        if idempotency:
            first = await gateway.journal.read(partial(queries.run_with_key, key=idempotency.key))
            if first:
                return first
        raise


def _idempotency(request: web.Request, wanted: NewRun) -> Idempotency | None:
    key = request.headers.get("Idempotency-Key")
    if key is None:
        return None
    if not re.fullmatch(_KEY, key):
        raise Problem(400, "an Idempotency-Key is 1 to 255 printable ASCII characters")
    asked = to_json([key, wanted.agent, wanted.prompt])
    return Idempotency(hashlib.sha256(key.encode()).hexdigest(), hashlib.sha256(asked).hexdigest())


def _status_of(record: dict[str, Any]) -> int:
    if record["state"] == State.SUCCEEDED:
        return 200
    if record["state"] == State.CANCELLED:
        return 409
    return 504 if record["failure"]["label"] == Label.TIMED_OUT else 502


async def standing_of(gateway: Gateway, run: str) -> queries.Standing:
    standing = await gateway.journal.read(partial(queries.standing_of, run=run))
    if standing is None:
        raise Problem(404, f"there is no run {run}")
    return standing


async def read_run(gateway: Gateway, request: web.Request) -> web.Response:
    return json_response((await standing_of(gateway, run_id(request))).record.encode())


async def list_runs(gateway: Gateway, request: web.Request) -> web.Response:
    return json_response(await gateway.journal.read(partial(_page, query=parse_query(request, ListQuery))))


def _page(connection: Connection, query: ListQuery) -> RunPage:
    created_at, _, run = (query.cursor or "").partition(".")
    before = queries.Position(int(created_at), run) if query.cursor else None
    wanted = queries.RunFilter(
        query.state, query.label, query.agent, query.surface, query.q, query.since, query.until
    )
    last_event = queries.last_event(connection)  # first, so that following it repeats rather than misses
    records, end = queries.list_runs(connection, wanted, before, query.limit)
    written: list[Any] = [orjson.Fragment(record) for record in records]
    return RunPage(written, f"{end.created_at}.{end.id}" if end else None, last_event)


async def cancel_run(gateway: Gateway, request: web.Request) -> web.Response:
    run, journal = run_id(request), gateway.journal
    gateway.runner.cancel(run)  # first, so that an agent can be stopped even while the journal is away
    standing = await standing_of(gateway, run)
    if standing.final:
        return json_response(standing.record.encode())
    await journal.database.write(
        lambda connection, _: ownership.request_cancel(connection, journal.database.backend, run)
    )
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS):
            if final := await journal.final_record(run):
                return json_response(final.encode())
    return json_response(standing.record.encode(), 202)


ROUTES = [
    Route(
        "POST",
        "/v1/runs",
        start_run,
        Permission.RUN,
        "Start a run",
        query=StartQuery,
        body=NewRun,
        headers={"Idempotency-Key": {"type": "string", "pattern": f"^{_KEY}$"}},
        responses=dict.fromkeys((202, 200, 409, 502, 504), Record),
    ),
    Route(
        "GET", "/v1/runs", list_runs, Permission.READ, "List runs", query=ListQuery, responses={200: RunPage}
    ),
    Route("GET", "/v1/runs/{id}", read_run, Permission.READ, "Read a run's record", responses={200: Record}),
    Route(
        "POST",
        "/v1/runs/{id}/cancel",
        cancel_run,
        Permission.RUN,
        "Cancel a run: 200 once it has ended, 202 if it is still stopping",
        responses={200: Record, 202: Record},
    ),
]
