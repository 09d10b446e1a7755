"""Waking up for an upstream's bytes without waking a task."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import cast

from aiohttp import ClientRequest, ClientResponse
from aiohttp.connector import Connection

REST_SECONDS = 0.002


class PausableRequest(ClientRequest):
    """Makes a pause in reading a TLS connection stop its socket too.

    Otherwise uvloop 0.24 reads 256 KiB ahead, and throws them away if the upstream then closes.
    """

    def send(self, conn: Connection) -> Coroutine[None, None, ClientResponse]:
        if limit_read_ahead := getattr(conn.transport, "set_read_buffer_limits", None):
            limit_read_ahead(1)
        return super().send(conn)


class Intake(asyncio.Protocol):
    """Stands between a connection and aiohttp's protocol while one response is open.

    It calls `arrived` right after aiohttp has parsed each read, so most frames are relayed inside
    that callback. aiohttp still does all the HTTP, and pauses the socket when its buffer is full.
    `closing` is the last chance to read that buffer, which aiohttp drops when a connection breaks.
    It is called again for as long as it returns true.
    """

    __slots__ = ("_arrived", "_closing", "_content", "_protocol", "_transport", "lost")

    def __init__(
        self, response: ClientResponse, arrived: Callable[[], None], closing: Callable[[], bool]
    ) -> None:
        self._arrived = arrived
        self._closing = closing
        self._content = response.content
        self._transport = response.connection.transport if response.connection else None
        self.lost = self._transport is None
        if self._transport is not None:
            self._protocol = cast(asyncio.Protocol, self._transport.get_protocol())
            self._transport.set_protocol(self)
            self._content.on_eof(self.detach)  # then the connection returns to the pool

    def detach(self) -> None:
        if self._transport is not None and not self._transport.is_closing():
            self._transport.set_protocol(self._protocol)
        self._transport = None

    def rest(self) -> None:
        """Let bytes gather in the socket for a moment. A read and a write cost more than several frames."""
        if self._transport is not None and not self._transport.is_closing():
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(REST_SECONDS, self._resume)

    def _resume(self) -> None:
        if self._transport is not None and not self._transport.is_closing():
            self._transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        self._protocol.data_received(data)
        self._arrived()

    def eof_received(self) -> bool | None:
        return self._protocol.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        if self._transport is not None and self._closing():  # a compressed body is decoded piece by piece
            asyncio.get_running_loop().call_soon(self.connection_lost, error)
            return
        self._transport, self.lost = None, True
        self._protocol.connection_lost(error)
        self._arrived()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()
