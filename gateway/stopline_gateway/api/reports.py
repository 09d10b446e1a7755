"""Taking the record of a run that the action made in CI."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

import orjson
from aiohttp import web

from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Record
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import Route, json_response, parse_body, run_id
from stopline_gateway.contract import RECORD, Report, admitted, to_json
from stopline_gateway.journal import queries
from stopline_gateway.journal.entries import Duplicate, Opening


@dataclass(frozen=True)
class Receipt:
    """No more than the id, since the token that reports may not read."""

    id: str


async def report_run(gateway: Gateway, request: web.Request) -> web.Response:
    run = run_id(request)
    report = await parse_body(request, Report)
    if report.id != run:
        raise Problem(422, f"the record's id is {report.id}, but the path names {run}")
    try:
        record = await asyncio.to_thread(admitted, report, gateway.redactor)  # masking may take a second
        written = to_json(record).decode()
    except ValueError as error:
        raise Problem(422, str(error)) from None
    except orjson.JSONEncodeError:
        raise Problem(422, "the record holds an integer of more than 64 bits") from None
    ended = RunEvent(
        type=EventType.RUN_ENDED, run=run, at=record.ended_at or record.created_at, record=record
    )
    if not isinstance(await gateway.journal.open_run(ended, Opening()), Duplicate):
        return json_response(Receipt(run), 201)
    stored = await gateway.journal.read(partial(queries.record_of, run=run))
    if stored and stored != written and await asyncio.to_thread(_differs, stored, record):
        raise Problem(409, f"the journal already holds a different record for {run}")
    return json_response(Receipt(run))


def _differs(stored: str, record: Record) -> bool:
    return replace(RECORD.validate_json(stored), contract=record.contract) != record


ROUTES = [
    Route(
        "PUT",
        "/v1/runs/{id}",
        report_run,
        Permission.REPORT,
        "Report a finished run of the action; sending it again changes nothing",
        body=Report,
        responses={201: Receipt, 200: Receipt, 409: Problem},
    )
]
