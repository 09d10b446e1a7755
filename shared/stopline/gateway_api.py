"""Calling a gateway's API once, for the action's report and the terminal clients.

It uses urllib, which loads in a fraction of the time that httpx or aiohttp take.
"""

import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson

from stopline.urls import base_url, is_local
from stopline.version import __version__

MAX_RESPONSE_BYTES = 64 * 1024 * 1024


class ApiError(Exception):
    """A call failed. `status` is `None` if no HTTP answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def gateway_url(written: str) -> str:
    url = base_url(written, "the gateway's address", secret_in="a variable")
    if not url.isascii():  # urllib encodes nothing
        raise ValueError("the gateway's address must be written in ASCII")
    return url


class GatewayApi(NamedTuple):
    url: str
    token: str

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "User-Agent": f"stopline/{__version__}",
        }

    def call(self, method: str, path: str, body: object = None, *, timeout: float) -> dict[str, Any]:
        """The JSON object that the gateway answers, or an `ApiError`, within `timeout` seconds in all."""
        if not (self.token.isascii() and self.token.isprintable()) or " " in self.token:
            raise ApiError("the token has spaces or other characters that no token has", 401)
        answer: Future[dict[str, Any]] = Future()

        def exchange() -> None:
            try:
                answer.set_result(self._exchange(method, path, body, timeout))
            except Exception as error:
                answer.set_exception(error)

        # A socket's timeout covers neither DNS nor a server that drips, and only a daemon thread
        # lets the program exit while it is stuck in one of them.
        threading.Thread(target=exchange, daemon=True).start()
        try:
            return answer.result(timeout)
        except TimeoutError:
            raise ApiError("no answer in time") from None

    def _exchange(self, method: str, path: str, body: object, timeout: float) -> dict[str, Any]:
        from http.client import HTTPException
        from urllib import request

        # Built without the handler for redirects, which would take the token to another host.
        opener = request.OpenerDirector()
        secure = urlsplit(self.url).scheme == "https"
        opener.add_handler(request.HTTPSHandler() if secure else request.HTTPHandler())
        opener.add_handler(request.UnknownHandler())
        if not is_local(self.url):
            opener.add_handler(request.ProxyHandler())
        data = None if body is None else orjson.dumps(body, option=orjson.OPT_UTC_Z)
        try:
            sent = request.Request(self.url.rstrip("/") + path, data, self.headers, method=method)
            with opener.open(sent, timeout=timeout) as response:
                return self._read(response.status, response.read(MAX_RESPONSE_BYTES + 1))
        except HTTPException:
            raise ApiError("the answer broke off or was not HTTP") from None
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise ApiError("no answer in time") from None
            raise ApiError(getattr(cause, "strerror", None) or str(cause)) from None

    def _read(self, status: int, content: bytes) -> dict[str, Any]:
        if len(content) > MAX_RESPONSE_BYTES:
            raise ApiError(f"the answer is over {MAX_RESPONSE_BYTES >> 20} MiB", status)
        document = None
        with suppress(orjson.JSONDecodeError):
            document = orjson.loads(content)
        if 300 <= status < 400:
            raise ApiError(f"HTTP {status}: a redirect, which is not followed; give the final URL", status)
        if not isinstance(document, dict):
            raise ApiError(f"HTTP {status}, from a proxy or a server that is no stopline gateway", status)
        if status >= 400:
            detail = str(document.get("detail") or document.get("title") or "without detail")
            raise ApiError(f"{detail.replace(self.token, '[token]')[:500]} (HTTP {status})", status)
        return document
