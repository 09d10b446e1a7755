"""What the relay and the tap share: connections, limits, and the making of one try."""

import asyncio
import math
import ssl
from collections.abc import Awaitable, Coroutine
from types import TracebackType

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError

from stopline.durations import format_duration
from stopline.relay.downstream import CALLER_SECONDS
from stopline.relay.holding import BufferSpace
from stopline.relay.inbound import LARGE_BODY_BYTES, Inbound, RefusedError
from stopline.relay.intake import PausableRequest
from stopline.relay.outbound import Outbound
from stopline.relay.transfer import Transfer
from stopline.relay.upstream import MAX_BUFFERED_BYTES, MAX_REQUESTS
from stopline.relay.watchdog import Watch, Watchdog

MAX_BODY_BYTES = 64 << 20
CONNECT_SECONDS = 10.0


class Engine:
    """An async context manager. Each request goes through `admit`, any number of `run`, then `release`."""

    def __init__(
        self,
        max_requests: int = MAX_REQUESTS,
        max_buffered_bytes: int = MAX_BUFFERED_BYTES,
        trust: ssl.SSLContext | None = None,
    ) -> None:
        self._trust = trust
        self.max_requests = max_requests
        self.space = BufferSpace(max_buffered_bytes)
        self._watchdog = Watchdog()
        self.open_requests = 0
        self._background: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> "Engine":
        self.session = aiohttp.ClientSession(
            # aiohttp's defaults allow 100 connections and five minutes for a whole response.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30, ssl=self._trust or True),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS, ceil_threshold=math.inf),
            cookie_jar=aiohttp.DummyCookieJar(),
            request_class=PausableRequest,
            read_bufsize=64 << 10,
            max_line_size=64 << 10,
            max_field_size=64 << 10,
        )
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        self._watchdog.close()
        await self.session.close()

    async def admit(self, inbound: Inbound) -> None:
        """Read the body, or raise RefusedError. Either way, `release` must follow."""
        self.open_requests += 1
        inbound.check()
        if self.open_requests > self.max_requests:
            raise RefusedError(503, f"The relay has {self.max_requests:,} requests open. Try again shortly.")
        _check_size(inbound.request.content_length or 0)
        content = inbound.request.content
        try:
            if content.is_eof():
                inbound.body = self._count(inbound, content.read_nowait())
            if not content.at_eof():
                inbound.body = await self._read_rest(inbound)
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise RefusedError(400, "The request's body is malformed or incomplete.") from None

    def run(self, transfer: Transfer, outbound: Outbound) -> Awaitable[None]:
        return transfer.run(outbound, self.session, self._watchdog, self.space)

    def in_background(self, work: Coroutine[None, None, None]) -> None:
        """For a try that no caller waits for. It is cancelled when the engine closes."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def release(self, inbound: Inbound) -> None:
        self.open_requests -= 1
        self.forget_body(inbound)

    def forget_body(self, inbound: Inbound) -> None:
        """A prompt may be large, and a stream that has begun never needs it again."""
        self.space.used -= inbound.size
        inbound.forget_body()

    async def _read_rest(self, inbound: Inbound) -> bytes | bytearray:
        pieces, large = [inbound.body], bytearray()
        try:
            async with Watch(self._watchdog, CALLER_SECONDS) as watch:
                while piece := await inbound.request.content.readany():
                    pieces.append(self._count(inbound, piece))
                    if inbound.size > LARGE_BODY_BYTES:  # one join of 64 MiB would hold up other streams
                        large += b"".join(pieces)
                        pieces.clear()
                    watch.renew()
        except TimeoutError:
            raise RefusedError(
                408, f"The request's body paused for {format_duration(CALLER_SECONDS)}."
            ) from None
        return large or b"".join(pieces)

    def _count(self, inbound: Inbound, piece: bytes) -> bytes:
        inbound.size += len(piece)
        self.space.used += len(piece)
        _check_size(inbound.size)
        if self.space.used > self.space.limit:
            raise RefusedError(503, "The relay holds too many request bodies. Try again shortly.")
        return piece


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RefusedError(413, f"The request's body is larger than {MAX_BODY_BYTES >> 20} MiB.")
