"""Requests to one directory of an OpenCode server, with errors that name their cause."""

import base64
import contextlib
import os
import re
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING
from urllib.parse import quote

from stopline.json_values import object_at, objects_in, parse_json, text_at
from stopline.urls import base_url, is_local, proxy_for

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

MAX_RESPONSE = 256 << 20
REQUEST_SECONDS = 30.0
_QUOTED_CONFIG = "--- JSONC Input ---"
_CONNECTIONS = 32


class OpenCodeError(Exception):
    """`status` is set when the server answered; without one, the request may or may not have arrived."""

    def __init__(self, message: str, status: int | None = None, *, nobody_listens: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.nobody_listens = nobody_listens


class OpenCodeApi:
    def __init__(self, url: str, directory: str | None, password: str | None, username: str) -> None:
        self.url = base_url(
            url,
            "the OpenCode server's address",
            example="http://127.0.0.1:4096",
            secret_in="OPENCODE_SERVER_PASSWORD",
        )
        self._query = {"directory": directory} if directory else {}
        self._headers = {"accept-encoding": "identity"}
        if password:
            credentials = base64.b64encode(os.fsencode(f"{username}:{password}"))
            self._headers["authorization"] = f"Basic {credentials.decode()}"
        self._proxy = None if is_local(self.url) else proxy_for(self.url, os.environ)
        self._client: ClientSession | None = None

    def open(self) -> "ClientSession":
        import aiohttp  # late, so that a private server can be starting meanwhile

        self._client = self._client or aiohttp.ClientSession(
            # A POST on a connection that the server has just closed cannot be repeated, so ours close first.
            connector=aiohttp.TCPConnector(limit=_CONNECTIONS, keepalive_timeout=4),
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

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
        async with self.stream(method, path, body, query=query, seconds=seconds) as response:
            content = await _read(response)
        found = parse_json(content) if content else None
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
    ) -> "AsyncIterator[ClientResponse]":
        """A response whose status is a success. `seconds` bounds each silence, not the whole."""
        from aiohttp import ClientConnectorError, ClientError, ClientTimeout
        from aiohttp.http import HttpProcessingError

        try:
            async with self.open().request(
                method,
                self.url + path,
                json=body,
                params={**self._query, **(query or {})},
                proxy=self._proxy,
                allow_redirects=False,
                timeout=ClientTimeout(sock_connect=10, sock_read=seconds),
            ) as response:
                if "content-encoding" in response.headers:  # its true size could not be bounded
                    raise self._not_opencode("sent a compressed answer unasked", response)
                if response.status >= 300:
                    raise await self._refusal(response, f"{method} {path}")
                yield response
        except (ClientError, HttpProcessingError) as error:
            reason = "no answer in time" if isinstance(error, TimeoutError) else _root_cause(error)
            raise OpenCodeError(
                f"cannot reach the OpenCode server at {self.url}: {reason}",
                nobody_listens=isinstance(error, ClientConnectorError),
            ) from error

    def _not_opencode(self, what: str, response: "ClientResponse") -> OpenCodeError:
        return OpenCodeError(f"{self.url} {what}; is it an OpenCode server?", response.status)

    async def _refusal(self, response: "ClientResponse", request: str) -> OpenCodeError:
        status = response.status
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


def session_path(session: str, rest: str = "") -> str:
    return f"/session/{quote(session, safe='')}{rest}"


async def _read(response: "ClientResponse") -> bytes:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > MAX_RESPONSE:
            raise OpenCodeError(f"the OpenCode server sent over {MAX_RESPONSE >> 20} MiB in one answer")
    return bytes(content)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return "connection refused" if isinstance(error, ConnectionRefusedError) else str(error) or repr(error)
