"""stopline's own errors over HTTP, as RFC 9457 problem documents."""

from dataclasses import asdict, dataclass
from http import HTTPStatus

import orjson
from aiohttp import web

MEDIA_TYPE = "application/problem+json"


@dataclass(frozen=True)
class ProblemDocument:
    """What was wrong with a request, or with the gateway (RFC 9457)."""

    type: str
    title: str
    status: int
    detail: str


def problem_response(
    status: int, detail: str, retry_after: int | None = None, **more: object
) -> web.Response:
    """`more` are further members of the document."""
    detail = detail.encode(errors="replace").decode()  # it may quote a header that is not UTF-8
    document = ProblemDocument("about:blank", HTTPStatus(status).phrase, status, detail)
    response = web.Response(
        status=status, body=orjson.dumps(asdict(document) | more), content_type=MEDIA_TYPE
    )
    response.headers["X-Content-Type-Options"] = "nosniff"
    if retry_after:
        response.headers["Retry-After"] = str(retry_after)
    if status == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="stopline"'
    return response
