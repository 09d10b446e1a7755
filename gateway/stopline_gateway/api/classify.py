"""The classifier, for callers in other languages."""

import asyncio
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import Field, field_validator

from stopline import Evidence, Kind, Label
from stopline.explain.pasted import classify_pasted
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.routing import Input, Route, json_response, parse_body

_MOST_HEADERS = 1000


class FailureReport(Input):
    payload: Any = Field(
        description="An error body or frame, parsed or as a string. A string may also be a response "
        "as `curl -i` prints it, a Python traceback, or lines of a JSON log."
    )
    status: int | None = Field(None, ge=100, le=599)
    headers: dict[str, str | float] | None = None

    @field_validator("headers", mode="before")
    @classmethod
    def _few(cls, headers: Any) -> Any:
        """Checked first, since pydantic would describe every fault of a million headers."""
        if isinstance(headers, dict) and len(headers) > _MOST_HEADERS:
            raise ValueError(f"should have at most {_MOST_HEADERS} entries")
        return headers


@dataclass(frozen=True)
class VerdictBody:
    """What a failure report means."""

    kind: Kind
    evidence: Evidence
    stop: bool
    retryable: bool
    retry_after: float | None
    label: Label
    detail: str


async def classify(gateway: Gateway, request: web.Request) -> web.Response:
    report = await parse_body(request, FailureReport)
    headers = {name: str(value) for name, value in (report.headers or {}).items()}
    # A pasted response of megabytes would hold up the event loop.
    verdict = await asyncio.to_thread(classify_pasted, report.payload, status=report.status, headers=headers)
    return json_response(verdict.as_json() | {"detail": gateway.redactor.detail(verdict.detail)})


ROUTES = [
    Route(
        "POST",
        "/v1/classify",
        classify,
        Permission.READ_OWN,
        "Give the verdict on one payload",
        body=FailureReport,
        responses={200: VerdictBody},
    )
]
