"""Requests to one directory of an OpenCode server, with errors that name their cause."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import httpx

from stopline.dialects.opencode_session import object_at, objects_in, text_at
from stopline.wires.wire import parse_json

MAX_RESPONSE = 256 << 20
REQUEST_SECONDS = 30.0
_QUOTED_CONFIG = "--- JSONC Input ---"
_REQUESTS_AT_ONCE = 8  # httpx scans its whole queue on every request, so the queue is kept outside it


class OpenCodeError(Exception):
    """`status` is set when the server answered; without one, the request may or may not have arrived."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def nobody_listens(self) -> bool:
        return isinstance(self.__cause__, httpx.ConnectError)


def checked_url(url: str) -> str:
    """The URL of a server, or a ValueError that does not repeat a password."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        httpx.URL(url.strip())
    except (ValueError, httpx.InvalidURL):
        usable = False
    if not usable or parts.query or parts.fragment:
        raise ValueError("an OpenCode server's URL looks like http://127.0.0.1:4096")
    if "@" in parts.netloc:
        raise ValueError("give the server's password in OPENCODE_SERVER_PASSWORD, not in its URL")
    return parts.geturl().rstrip("/")


class OpenCodeApi:
    def __init__(self, url: str, directory: str | None, password: str | None, username: str) -> None:
        self.url = checked_url(url)
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._client = httpx.AsyncClient(
            base_url=self.url,
            auth=(username, password) if password else None,
            params={"directory": directory} if directory else None,
            headers={"accept-encoding": "identity"},
            verify=self.url.startswith("https"),  # loading certificates costs 20 ms that http does not need
            trust_env=urlsplit(self.url).hostname not in ("127.0.0.1", "localhost", "::1"),
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, path: str, **query: int) -> object:
        return await self.request("GET", path, query=query)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: dict[str, int] | None = None,
        seconds: float = REQUEST_SECONDS,
    ) -> object:
        async with self._slots, self.stream(method, path, body, query=query, seconds=seconds) as response:
            content = await _read(response)
        found = parse_json(content)
        if found is None and content not in (b"", b"null"):
            raise self._not_opencode(f"did not answer {method} {path} with JSON", response)
        return found

    @contextlib.asynccontextmanager
    async def stream(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: dict[str, int] | None = None,
        seconds: float,
    ) -> AsyncIterator[httpx.Response]:
        """A response whose status is a success. `seconds` bounds each silence, not the whole."""
        try:
            async with self._client.stream(
                method, path, json=body, params=query, timeout=httpx.Timeout(seconds, connect=10)
            ) as response:
                if "content-encoding" in response.headers:  # its true size could not be bounded
                    raise self._not_opencode("sent a compressed answer unasked", response)
                if not response.is_success:
                    raise await self._refusal(response, f"{method} {path}")
                yield response
        except httpx.HTTPError as error:
            reason = "no answer in time" if isinstance(error, httpx.TimeoutException) else _root_cause(error)
            raise OpenCodeError(f"cannot reach the OpenCode server at {self.url}: {reason}") from error

    def _not_opencode(self, what: str, response: httpx.Response) -> OpenCodeError:
        return OpenCodeError(f"{self.url} {what}; is it an OpenCode server?", response.status_code)

    async def _refusal(self, response: httpx.Response, request: str) -> OpenCodeError:
        status = response.status_code
        if status == 401:
            message = f"the OpenCode server at {self.url} refused the password; set OPENCODE_SERVER_PASSWORD"
            return OpenCodeError(message, status)
        if said := _reason(parse_json(await _read(response))):
            return OpenCodeError(f"the OpenCode server answered {request} with {status}: {said}", status)
        return self._not_opencode(f"answered {request} with {status}", response)


def _reason(error: object) -> str:
    """An error's words. One about a config has its path, and a message or a list of issues."""
    data = object_at(error, "data")
    message = text_at(data, "message") or text_at(error, "message")
    if _QUOTED_CONFIG in message:  # the whole file, with its keys
        message = ", ".join(re.findall(r"(?m)^\w+ at line \d+, column \d+$", message)) or "not valid JSON"
    issues = (text_at(issue, "message") for issue in objects_in(data.get("issues")))
    return ": ".join(filter(None, (text_at(data, "path"), message, *issues)))


async def _read(response: httpx.Response) -> bytes:
    content = bytearray()
    async for chunk in response.aiter_raw():
        content += chunk
        if len(content) > MAX_RESPONSE:
            raise OpenCodeError(f"the OpenCode server sent over {MAX_RESPONSE >> 20} MiB in one answer")
    return bytes(content)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return "connection refused" if isinstance(error, ConnectionRefusedError) else str(error) or repr(error)
