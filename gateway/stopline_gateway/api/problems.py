"""The error that a route raises to refuse a request."""

from aiohttp import web

from stopline.problems import problem_response

_RETRY_AFTER = {413: 60, 429: 1, 503: 1}


class Problem(Exception):  # noqa: N818 - the word of RFC 9457
    def __init__(self, status: int, detail: str, retry_after: int | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.retry_after = retry_after or _RETRY_AFTER.get(status)

    def response(self) -> web.Response:
        return problem_response(self.status, self.detail, self.retry_after)
