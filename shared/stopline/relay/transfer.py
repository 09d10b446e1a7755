"""One try: send a request upstream, and carry its response to the caller."""

import asyncio
from collections.abc import Callable, Mapping
from time import monotonic

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from stopline.durations import format_duration
from stopline.relay import headers as policy
from stopline.relay.call import Call
from stopline.relay.downstream import BUFFER_BYTES, CALLER_SECONDS, Downstream
from stopline.relay.intake import Intake
from stopline.relay.outbound import BROKEN, NEVER_SENT, ONE_WRITE_BYTES, Outbound, cause_of
from stopline.relay.upstream import HOLD_SECONDS, Upstream
from stopline.relay.watchdog import Watch, Watchdog
from stopline.verdict import Kind
from stopline.wires.faults import Fault
from stopline.wires.reading import Reading

MAX_HELD_BYTES = 4 << 20
_REDIRECTED = Fault(kind=Kind.SERVER_ERROR, detail="the fallback redirects; set its url to the final address")


class CallerLeftError(Exception):
    """The caller closed its connection, or took no byte for too long."""


class Transfer:
    """After `run`, either `fault` is set or `response()` completes the caller's answer.

    A tapped transfer, or one on a path that is no wire, passes each byte on as it comes.
    Any other passes on whole frames, and nothing until the first content.
    `tell` makes it a tapped one, and is called at its first fault or else at its end.
    """

    def __init__(
        self,
        call: Call,
        upstream: Upstream,
        outbound: Outbound,
        *,
        tell: Callable[["Transfer"], None] | None = None,
    ) -> None:
        self.call = call
        self.upstream = upstream
        self.answer: aiohttp.ClientResponse | None = None
        self.reading: Reading | None = None
        self.downstream: Downstream | None = None
        self.first_content_at: float | None = None
        self.accepted = True  # the upstream may have begun to act on the request
        self.stalled = False
        self.sending = False  # waiting on the caller, perhaps in the middle of a frame
        self.broken: Fault | None = None  # the connection failed
        self._outbound: Outbound | None = outbound
        self._to_fallback = outbound.to_fallback
        self._tell = tell
        self._tapped = self._verbatim = tell is not None
        self._pending = bytearray()
        self._ended = False
        self._holding = True
        self._progress = self._taken = 0
        self._parked: asyncio.Future[None] | None = None

    @property
    def fault(self) -> Fault | None:
        return self.reading.fault if self.reading else self.broken

    @property
    def error_headers(self) -> Mapping[str, str] | None:
        """Those of a 200 describe how the request was admitted, and not what went wrong later."""
        return self.answer.headers if self.answer is not None and self.answer.status >= 400 else None

    async def run(
        self, session: aiohttp.ClientSession, watchdog: Watchdog, begun: Callable[[Call], None]
    ) -> None:
        self._begun = begun
        self._watch = Watch(watchdog, self.upstream.stall)
        try:
            async with self._watch:
                self.answer = await self._take_outbound().send(
                    session, self.call.request.method, self.upstream.proxy
                )
                if self._to_fallback and 300 <= self.answer.status < 400:
                    self.broken = _REDIRECTED  # the caller would follow it, with a key that is not for there
                else:
                    await self._carry(self.answer)
        except BROKEN as error:
            if self.sending:
                if self.downstream:
                    self.downstream.drop()
                raise CallerLeftError from error
            self._break_off(error)
        finally:
            if self.answer is not None:
                self.answer.close()  # does nothing to a connection that is back in the pool
            self._tell_once()

    def response(self) -> web.StreamResponse:
        if self.downstream:
            return self.downstream.response
        assert self.answer is not None
        headers = self.caller_headers()
        if self.call.request.method != "HEAD":
            headers.popall("content-length", None)
        return web.Response(status=self.answer.status, headers=headers, body=self._take_pending() or None)

    def caller_headers(self) -> CIMultiDict[str]:
        assert self.answer is not None
        sent = self.answer.headers
        if self._tapped:
            return policy.for_caller(sent, policy.NOT_FOR_TAPPED_CALLER, verbatim=True)
        headers = policy.for_caller(sent, policy.NOT_FOR_CALLER, verbatim=self._verbatim)
        if self.call.trusted and self.answer.status >= 300:  # the caller would take our token there
            headers.popall("location", None)
        if self.reading and self.reading.streaming:
            headers["X-Accel-Buffering"] = "no"
        else:  # an upstream's page must not run on the dashboard's origin
            headers["Content-Security-Policy"] = "sandbox"
        return headers

    def _take_outbound(self) -> Outbound:
        """Its body is not kept for the life of a stream."""
        outbound, self._outbound = self._outbound, None
        assert outbound is not None
        return outbound

    async def _carry(self, answer: aiohttp.ClientResponse) -> None:
        self._choose_reading(answer)
        self._content = answer.content
        self._intake = Intake(answer, self._arrived, closing=self._take)
        loop = asyncio.get_running_loop()
        hold: asyncio.TimerHandle | None = None
        try:
            while True:
                more = self._take()
                if self.downstream is None and self._may_begin():
                    await self._begin()
                elif self.downstream and self._pending:
                    await self._send()
                    if more:  # a fast caller never makes us wait, and other streams need their turn
                        await asyncio.sleep(0)
                elif self._ended:
                    return
                elif more:
                    await asyncio.sleep(0)
                else:
                    if hold is None and self.downstream is None:
                        hold = loop.call_later(self.upstream.hold, self._stop_holding)
                    self._parked = loop.create_future()
                    await self._parked
        finally:
            self._parked = None
            self._intake.detach()
            del self._intake  # it refers back to us, and the collector should not be needed
            if hold is not None:
                hold.cancel()

    def _choose_reading(self, answer: aiohttp.ClientResponse) -> None:
        wire, status = self.call.wire, answer.status
        self.accepted = status < 400
        readable = answer.headers.get("content-encoding", "gzip").lower() in (*policy.DECODED, "identity", "")
        if status >= 400 or (wire and status in (200, 201) and readable):  # NestJS answers a POST with 201
            self.reading = Reading(wire, status, answer.headers.get("content-type", ""))
        else:
            self._verbatim = True
        if status >= 400 and not self._tapped:  # the status says enough, if the body never comes
            self._watch.seconds = min(self._watch.seconds, HOLD_SECONDS)
        self._watch.renew()

    def _may_begin(self) -> bool:
        if self._ended and self.fault:
            # Content and a fault in one read are a cut too: how bytes were split must not matter.
            return bool(self._progress)
        if self._ended:
            return len(self._pending) > ONE_WRITE_BYTES
        if self._verbatim or self._progress:
            return True
        released = not self._holding or len(self._pending) > MAX_HELD_BYTES
        return released and self.reading is not None and self.reading.streaming

    async def _begin(self) -> None:
        assert self.answer is not None
        self.sending = True
        self._begun(self.call)
        self.downstream = Downstream(self.call.request, self.answer.status, self.caller_headers())
        await self.downstream.open()
        self.sending = False

    async def _send(self) -> None:
        """Send at the caller's pace. Meanwhile the upstream is not read, and is not the one on the clock."""
        assert self.downstream is not None
        data = self._take_pending()
        if self.downstream.send_nowait(data):
            return
        self.sending = True
        left = self._watch.deadline - monotonic()
        for start in range(0, len(data), BUFFER_BYTES):
            self._watch.deadline = monotonic() + CALLER_SECONDS
            await self.downstream.response.write(data[start : start + BUFFER_BYTES])
        self._watch.deadline = monotonic() + left
        self.sending = False

    def abort(self, frame: bytes = b"") -> None:
        """Send what is still held, then the frame, and break the caller's connection."""
        if self.downstream:
            self.downstream.abort(self._take_pending() + frame)
        elif transport := self.call.request.transport:
            transport.close()

    def _arrived(self) -> None:
        """The hot path. The task is woken only for what a callback cannot do."""
        parked = self._parked
        if parked is None or parked.done():
            return
        more = self._take()
        if self.downstream is None:
            wake = self._may_begin()
        elif self._pending and not self._ended and self.downstream.send_nowait(bytes(self._pending)):
            self._pending.clear()
            wake = False
        else:
            wake = bool(self._pending)
        if wake or more or self._ended:
            parked.set_result(None)

    def _take(self) -> bool:
        """Read what has arrived into `_pending`. True if there may be more."""
        if self._ended:
            return False
        content, reading = self._content, self.reading
        try:
            chunk = content.read_nowait()
        except BROKEN as error:
            self._break_off(error)
            return False
        if chunk:
            self._taken += len(chunk)
            passed = reading.feed(chunk) if reading else chunk
            self._pending += chunk if self._verbatim else passed
            if reading is None:
                self._watch.renew()
            elif reading.progress != self._progress:
                if not self._progress:
                    self.first_content_at = monotonic()
                self._progress = reading.progress
                self._watch.renew()
        if reading and reading.fault:
            self._tell_once()  # before the agent sees the frame, and reports it in its own words
            if not self._verbatim:
                self._ended = True
                return False
        if content.total_bytes > self._taken:  # with its buffer emptied, aiohttp has decoded more
            return True
        if content.is_eof():
            self._finish()
        elif self._intake.lost:
            self._break_off(content.exception() or ConnectionResetError("the connection was closed"))
        return False

    def _tell_once(self) -> None:
        if tell := self._tell:
            self._tell = None
            tell(self)

    def _finish(self) -> None:
        self._ended = True
        if self.reading:
            last = self.reading.finish()
            if not self._verbatim:
                self._pending += last
            if self.reading.whole and self.first_content_at is None:
                self.first_content_at = monotonic()

    def _break_off(self, error: BaseException) -> None:
        self._ended = True
        self.stalled = self._watch.expired
        if isinstance(error, NEVER_SENT):
            self.accepted = False
        if self.stalled:
            detail = f"the upstream stalled: no content for {format_duration(self._watch.seconds)}"
        else:
            detail = f"the connection to the upstream failed: {cause_of(error)}"
        self.broken = Fault(kind=Kind.NETWORK, detail=detail)
        if self.reading:
            self.reading.break_off(detail)

    def _take_pending(self) -> bytes:
        data = bytes(self._pending)
        self._pending.clear()
        return data

    def _stop_holding(self) -> None:
        self._holding = False
        if self._parked is not None and not self._parked.done():
            self._parked.set_result(None)
