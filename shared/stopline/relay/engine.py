"""What the relay and the tap share: connections, limits, and the making of one try."""

import math
import ssl
from types import TracebackType

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError

from stopline.durations import format_duration
from stopline.relay.call import Call, RefusedError
from stopline.relay.downstream import CALLER_SECONDS
from stopline.relay.transfer import Transfer
from stopline.relay.upstream import MAX_BUFFERED_BYTES, MAX_REQUESTS
from stopline.relay.watchdog import Watch, Watchdog

MAX_BODY_BYTES = 64 << 20
CONNECT_SECONDS = 10.0


class Engine:
    """An async context manager. Each call goes through `admit`, any number of `run`, then `release`."""

    def __init__(
        self,
        max_requests: int = MAX_REQUESTS,
        max_buffered_bytes: int = MAX_BUFFERED_BYTES,
        trust: ssl.SSLContext | None = None,
    ) -> None:
        self._trust = trust
        self._max_requests = max_requests
        self._max_buffered_bytes = max_buffered_bytes
        self._buffered_bytes = 0
        self._watchdog = Watchdog()
        self.open_requests = 0

    async def __aenter__(self) -> "Engine":
        self._session = aiohttp.ClientSession(
            # aiohttp's defaults allow 100 connections and five minutes for a whole response.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30, ssl=self._trust or True),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS, ceil_threshold=math.inf),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=64 << 10,
            max_line_size=64 << 10,
            max_field_size=64 << 10,
        )
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._watchdog.close()
        await self._session.close()

    async def admit(self, call: Call) -> None:
        """Read the call's body, or raise RefusedError. Either way, `release` must follow."""
        self.open_requests += 1
        call.check()
        if self.open_requests > self._max_requests:
            raise RefusedError(503, f"The relay has {self._max_requests:,} requests open. Try again shortly.")
        _check_size(call.request.content_length or 0)
        content = call.request.content
        try:
            if content.is_eof():
                call.body = self._count(call, content.read_nowait())
            if not content.at_eof():
                call.body += await self._read_rest(call)
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise RefusedError(400, "The request's body is malformed or incomplete.") from None

    async def run(self, transfer: Transfer) -> None:
        await transfer.run(self._session, self._watchdog, self._forget_body)

    def release(self, call: Call) -> None:
        self.open_requests -= 1
        self._forget_body(call)

    def _forget_body(self, call: Call) -> None:
        """A prompt may be large, and a stream that has begun never needs it again."""
        self._buffered_bytes -= call.size
        call.body, call.size = b"", 0

    async def _read_rest(self, call: Call) -> bytes:
        pieces = []
        try:
            async with Watch(self._watchdog, CALLER_SECONDS) as watch:
                while piece := await call.request.content.readany():
                    pieces.append(self._count(call, piece))
                    watch.renew()
        except TimeoutError:
            raise RefusedError(
                408, f"The request's body paused for {format_duration(CALLER_SECONDS)}."
            ) from None
        return b"".join(pieces)

    def _count(self, call: Call, piece: bytes) -> bytes:
        call.size += len(piece)
        self._buffered_bytes += len(piece)
        _check_size(call.size)
        if self._buffered_bytes > self._max_buffered_bytes:
            raise RefusedError(503, "The relay holds too many request bodies. Try again shortly.")
        return piece


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RefusedError(413, f"The request's body is larger than {MAX_BODY_BYTES >> 20} MiB.")
