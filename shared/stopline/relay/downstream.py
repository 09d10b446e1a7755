"""The caller's side of a response that is sent as it comes."""

import asyncio
import contextlib
import socket
import struct
from time import monotonic

from aiohttp import HttpVersion11, web
from multidict import CIMultiDict

from stopline.relay.watchdog import Watch

CALLER_SECONDS = 60.0  # the longest that a caller may neither send nor take a byte
BUFFER_BYTES = 64 << 10
MAX_WRITE_BYTES = 512 << 10


class Downstream:
    """Once one exists, the caller has a status line, and no other try can take its place."""

    __slots__ = ("_chunked", "_request", "_transport", "response")

    def __init__(self, request: web.BaseRequest, status: int, headers: CIMultiDict[str]) -> None:
        if request.transport is None:
            raise ConnectionResetError("the caller has left")
        self._request = request
        self._transport = request.transport
        self._chunked = request.version == HttpVersion11 and "content-length" not in headers
        # Unlike its base class, a Response keeps its head back to go out in one write with the first bytes.
        kind = web.Response if self._chunked else web.StreamResponse
        self.response = kind(status=status, headers=headers)
        if self._chunked:
            self.response.enable_chunked_encoding()

    async def open(self, first: bytes) -> None:
        await self.response.prepare(self._request)
        await self.response.write(first)

    async def send(self, data: bytearray, watch: Watch) -> None:
        """Send at the caller's pace. Meanwhile the upstream is not read, and is not the one on the clock."""
        if len(data) <= MAX_WRITE_BYTES and self.send_nowait(bytes(data)):
            return
        started, upstreams_clock = (
            monotonic(),
            (watch.seconds, watch.silence, watch.progress_at, watch.heard_at),
        )
        watch.seconds = watch.silence = CALLER_SECONDS
        for start in range(0, len(data), BUFFER_BYTES):
            watch.renew()
            await self.response.write(data[start : start + BUFFER_BYTES])
            await asyncio.sleep(0)  # a fast caller never makes us wait, and other streams need their turn
        watch.seconds, watch.silence, watch.progress_at, watch.heard_at = upstreams_clock
        watch.leave_out(monotonic() - started, monotonic())

    def send_nowait(self, data: bytes) -> bool:
        """Send without a task, if the caller is keeping up."""
        transport = self._transport
        if not self._chunked or len(data) > MAX_WRITE_BYTES:
            return False
        if transport.get_write_buffer_size() > BUFFER_BYTES or transport.is_closing():
            return False
        transport.write(b"%x\r\n%b\r\n" % (len(data), data))
        return True

    def abort(self, last: bytes = b"") -> None:
        """Send `last`, then break the connection so that no client takes the response for whole."""
        transport = self._transport
        if transport.is_closing():
            return
        if last:
            transport.write(b"%x\r\n%b\r\n" % (len(last), last) if self._chunked else last)
        if not self._chunked:
            # HTTP/1.0, as nginx speaks by default, ends a body by closing. Only a reset differs.
            with contextlib.suppress(OSError):
                linger = struct.pack("ii", 1, 0)
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        if transport.get_write_buffer_size():  # closing waits for the buffer, for ever if need be
            asyncio.get_running_loop().call_later(CALLER_SECONDS, transport.abort)
        transport.close()

    def drop(self) -> None:
        self._transport.abort()
