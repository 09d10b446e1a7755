"""Our own errors, as RFC 9457 problem documents."""

from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from stopline_gateway.contract import to_json

MEDIA_TYPE = "application/problem+json"
_RETRY_AFTER = {413: 60, 429: 1, 503: 1}


@dataclass(frozen=True)
class ProblemDocument:
    """What was wrong with a request, or with the gateway (RFC 9457)."""

    type: str
    title: str
    status: int
    detail: str


class Problem(Exception):  # noqa: N818 - the RFC's word
    def __init__(self, status: int, detail: str, retry_after: int | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail.encode(errors="replace").decode()  # it may quote a header that is not UTF-8
        self.retry_after = retry_after or _RETRY_AFTER.get(status)

    def response(self) -> web.Response:
        document = ProblemDocument("about:blank", HTTPStatus(self.status).phrase, self.status, self.detail)
        response = web.Response(status=self.status, body=to_json(document), content_type=MEDIA_TYPE)
        response.headers["X-Content-Type-Options"] = "nosniff"
        if self.retry_after:
            response.headers["Retry-After"] = str(self.retry_after)
        if self.status == 401:
            response.headers["WWW-Authenticate"] = 'Bearer realm="stopline"'
        return response
