"""One try: send a request upstream, and carry its response to the caller."""

import asyncio
import math
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Protocol

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from stopline.durations import format_duration
from stopline.relay import headers as policy
from stopline.relay.downstream import Downstream
from stopline.relay.holding import MAX_HELD_BYTES, BufferSpace, ResponseHold
from stopline.relay.inbound import Inbound
from stopline.relay.intake import REST_SECONDS, Intake
from stopline.relay.limits import TryLimits
from stopline.relay.outbound import BROKEN, NEVER_SENT, ONE_WRITE_BYTES, Outbound, cause_of
from stopline.relay.paths import PathKind
from stopline.relay.upstream import HOLD_SECONDS, Upstream
from stopline.relay.watchdog import Watch, Watchdog
from stopline.verdict import Kind
from stopline.wires.faults import Fault, is_error
from stopline.wires.reading import Reading

BURST_BYTES = 64 << 10  # after a read of this size, other streams get their turn
_FIRST_WRITE_BYTES = 16 << 10  # few enough that no caller makes us wait
_TAIL_BYTES = 1024
_SHORT_ANSWER_FRAMES = 50
_REDIRECTED = Fault(kind=Kind.SERVER_ERROR, detail="the fallback redirects; set its url to the final address")


class CallerGoneError(Exception):
    """The caller closed its connection, or took no byte for too long."""


class TransferOwner(Protocol):
    """What the relay and the tap do differently."""

    def caller_headers(self, transfer: "Transfer") -> CIMultiDict[str]: ...

    def begun(self, transfer: "Transfer") -> None:
        """The caller is about to get a status line, so no other try will be made."""


class Transfer:
    """After `run`, either `fault` is set or `response()` completes the caller's answer.

    A `verbatim` transfer, which is the tap's or on a path that is no wire, passes each byte on as it comes.
    Any other passes on whole frames, and nothing while its hold lasts.
    """

    def __init__(self, inbound: Inbound, upstream: Upstream, limits: TryLimits, owner: TransferOwner) -> None:
        self.inbound = inbound
        self.upstream = upstream
        self.limits = limits
        self.verbatim = False
        self.may_redirect = True
        self.tell: Callable[[Transfer], None] | None = None  # called at the first fault, or else at the end
        self.rewrite: Callable[[bytes], bytes] | None = None  # for a verbatim body that is held to its end
        self.answer: aiohttp.ClientResponse | None = None
        self.reading: Reading | None = None
        self.downstream: Downstream | None = None
        self.progress = 0  # grows with each piece of content
        self.first_content_at: float | None = None
        self.tail = b""  # of a body that is not read
        self.never_sent = False
        self.stalled = False
        self.sending = False  # waiting on the caller, perhaps in the middle of a frame
        self.broken: Fault | None = None  # the connection failed, or a body that is not read was an error
        self.owner = owner
        self._pending = bytearray()
        self._ended = False
        self._may_be_error = False  # a short body on a path that is no wire
        self._taken = 0
        self._parked: asyncio.Future[None] | None = None

    @property
    def fault(self) -> Fault | None:
        return self.reading.fault if self.reading else self.broken

    @property
    def status(self) -> int | None:
        return None if self.answer is None else self.answer.status

    @property
    def error_headers(self) -> Mapping[str, str] | None:
        """Those of a 200 describe how the request was admitted, and not what went wrong later."""
        return self.answer.headers if self.answer is not None and self.answer.status >= 400 else None

    async def run(
        self, outbound: Outbound, session: aiohttp.ClientSession, watchdog: Watchdog, space: BufferSpace
    ) -> None:
        limits = self.limits
        self._hold = ResponseHold(limits, space)
        self.watch = Watch(watchdog, min(limits.stall, limits.first_content), limits.silence)
        try:
            async with self.watch:
                self.answer = await outbound.send(session, self.inbound.request.method, self.upstream.proxy)
                del outbound  # its body is not kept for the life of a stream
                if not self.may_redirect and 300 <= self.answer.status < 400:
                    self.broken = _REDIRECTED  # the caller would follow it, with a key that is not for there
                else:
                    await self._carry(self.answer)
        except BROKEN as error:
            if self.sending:
                if self.downstream:
                    self.downstream.drop()
                raise CallerGoneError from error
            self._break_off(error)
        finally:
            self._hold.end()
            if self.answer is not None:
                self.answer.close()  # does nothing to a connection that is back in the pool
            self._tell_once()

    def response(self) -> web.StreamResponse:
        if self.downstream:
            return self.downstream.response
        assert self.answer is not None
        headers = self.owner.caller_headers(self)
        if self.inbound.request.method != "HEAD":
            headers.popall("content-length", None)
        return web.Response(status=self.answer.status, headers=headers, body=bytes(self._pending) or None)

    def abort(self, frame: bytes = b"") -> None:
        """Send what is still held, then the frame, and break the caller's connection."""
        if self.downstream:
            self.downstream.abort(bytes(self._take_pending() + frame))
        elif transport := self.inbound.request.transport:
            transport.close()

    async def _carry(self, answer: aiohttp.ClientResponse) -> None:
        self._choose_reading(answer)
        self._content = answer.content
        self._intake = Intake(answer, self._arrived, closing=self._take_last)
        loop = asyncio.get_running_loop()
        hold: asyncio.TimerHandle | None = None
        try:
            while True:
                more = self._take()
                if self.downstream is None and self._may_begin():
                    await self._begin(answer.status)
                elif self.downstream and self._pending:
                    self.sending = True
                    await self.downstream.send(self._take_pending(), self.watch)
                    self.sending = False
                    if more:  # a fast caller never makes us wait, and other streams need their turn
                        await asyncio.sleep(0)
                elif self._ended:
                    return
                elif more:
                    await asyncio.sleep(0)
                else:
                    if hold is None and self.downstream is None and self.limits.hold < math.inf:
                        hold = loop.call_later(self.limits.hold, self._stop_holding)
                    self._parked = loop.create_future()
                    await self._parked
        finally:
            self._parked = None
            self._intake.detach()
            del self._intake  # it refers back to us, and the collector should not be needed
            if hold is not None:
                hold.cancel()

    def _choose_reading(self, answer: aiohttp.ClientResponse) -> None:
        inbound, status = self.inbound, answer.status
        readable = answer.headers.get("content-encoding", "gzip").lower() in policy.READABLE
        if status >= 400:
            self.reading = Reading(None, status)
            if not self.verbatim:  # the status says enough, if the body never comes
                self.watch.seconds = min(self.watch.seconds, HOLD_SECONDS)
                self.watch.renew()
        elif inbound.wire and status in (200, 201) and readable:  # NestJS answers a POST with 201
            self.reading = Reading(
                inbound.wire(inbound.fields), status, answer.headers.get("content-type", "")
            )
        else:
            if not self.verbatim and inbound.endpoint.kind is PathKind.INFERENCE:
                self._may_be_error = answer.content_type == "application/json"
            self.verbatim = True
        self.watch.heard_at = monotonic()

    def _may_begin(self) -> bool:
        hold, reading = self._hold, self.reading
        if self._may_be_error and self._taken <= _TAIL_BYTES and not hold.expired:
            return False
        if self._ended and self.fault:
            # Content and a fault in one read are a cut too: how bytes were split must not matter.
            return bool(self.progress) and not hold.keeps_content
        if self._ended:
            return len(self._pending) > ONE_WRITE_BYTES
        if not (self.verbatim or (reading and reading.streaming)):
            return False
        return hold.lets_go(len(self._pending), has_content=self.verbatim or bool(self.progress))

    async def _begin(self, status: int) -> None:
        self.sending = True
        self.owner.begun(self)
        self._lift_first_limits()
        self.downstream = Downstream(self.inbound.request, status, self.owner.caller_headers(self))
        first = bytes(self._pending[:_FIRST_WRITE_BYTES])
        del self._pending[:_FIRST_WRITE_BYTES]
        await self.downstream.open(first)
        self.sending = False

    def _lift_first_limits(self) -> None:
        self.watch.seconds, self.watch.silence = self.limits.stall, self.limits.silence

    def _arrived(self) -> None:
        """The hot path. The task is woken only for what a callback cannot do."""
        parked = self._parked
        if parked is None or parked.done():
            return
        watch, progress = self.watch, self.progress
        heard_at = watch.heard_at
        more = self._take(self.downstream)
        if more or self._ended or (self._pending if self.downstream else self._may_begin()):
            parked.set_result(None)
        elif watch.heard_at - heard_at < REST_SECONDS * (self.progress - progress):  # noqa: SIM102
            if self.reading and progress > _SHORT_ANSWER_FRAMES:
                self._intake.rest()  # frames come so fast that more will be there afterwards

    def _take(self, idle: Downstream | None = None) -> bool:
        """Read what has arrived, and send it if `idle` takes it at once. True if there may be more."""
        if self._ended:
            return False
        content, reading = self._content, self.reading
        try:
            passed = chunk = content.read_nowait()
        except BROKEN as error:
            self._break_off(error)
            return False
        if size := len(chunk):
            progress = self._taken = self._taken + size
            if reading is None:
                self.tail = (self.tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            else:
                frames, progress = reading.feed(chunk), reading.progress
                if not self.verbatim:
                    passed = frames
            watch = self.watch
            now = watch.heard_at = monotonic()
            if progress != self.progress:
                if not self.progress:
                    self.first_content_at = now
                    self._lift_first_limits()
                self.progress, watch.progress_at = progress, now
            # The last bytes are left to the task, which first tells of a fault or of the end.
            if (
                idle
                and passed
                and not (content.is_eof() or (reading and reading.fault))
                and idle.send_nowait(passed)
            ):
                return size >= BURST_BYTES or content.total_bytes > self._taken or self._intake.lost
            self._pending += passed
        if reading and reading.fault:
            self._tell_once()  # before the agent sees the frame, and reports it in its own words
            if not self.verbatim:
                self._ended = True
                return False
        if content.total_bytes > self._taken:  # with its buffer emptied, aiohttp has decoded more
            return True
        if content.is_eof():
            self._finish()
        elif self._intake.lost:
            self._break_off(content.exception() or ConnectionResetError("the connection was closed"))
        return size >= BURST_BYTES and not self._ended

    def _take_last(self) -> bool:
        return self._take() and len(self._pending) < MAX_HELD_BYTES

    def _tell_once(self) -> None:
        if tell := self.tell:
            self.tell = None
            tell(self)

    def _finish(self) -> None:
        self._ended = True
        if self.reading:
            last = self.reading.finish()
            if isinstance(last, bytearray) and not self.verbatim:
                self._pending = last  # a whole body, which is too large to copy
            elif not self.verbatim:
                self._pending += last
        elif self._may_be_error and self._taken <= _TAIL_BYTES and is_error(self.tail):
            self.broken, self.verbatim, self.progress = Fault(self.tail), False, 0
        elif self.rewrite and not self.downstream:
            self._pending = bytearray(self.rewrite(bytes(self._pending)))
        if self.first_content_at is None and not self.fault:
            self.first_content_at = monotonic()

    def _break_off(self, error: BaseException) -> None:
        self._ended = True
        self.stalled = self.watch.expired
        self.never_sent = isinstance(error, NEVER_SENT)
        if self.stalled:
            detail = f"the upstream stalled: no content for {format_duration(self.watch.limit)}"
        else:
            detail = f"the connection to the upstream failed: {cause_of(error)}"
        self.broken = Fault(kind=Kind.NETWORK, detail=detail)
        if self.reading:
            self.reading.break_off(detail)

    def _take_pending(self) -> bytearray:
        data, self._pending = self._pending, bytearray()
        return data

    def _stop_holding(self) -> None:
        self._hold.expired = True
        parked = self._parked
        if parked and not parked.done() and (self.progress or not self.limits.holds_while_silent):
            parked.set_result(None)
