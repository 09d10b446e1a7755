"""The relay proper: hold, retry, fall back, and end a broken stream so that clients notice."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic

from aiohttp import web

from stopline.redaction import Redactor
from stopline.relay import failover
from stopline.relay.call import Call, RefusedError
from stopline.relay.engine import Engine
from stopline.relay.events import Emit, Outcome, Remedy, RequestEnded, UpstreamFailed, UpstreamRecovered
from stopline.relay.outbound import Outbound
from stopline.relay.replies import FailedTry, error_frame, error_response, judge, refusal_response
from stopline.relay.transfer import CallerLeftError, Transfer
from stopline.relay.upstream import Health, Upstream
from stopline.verdict import Kind
from stopline.wires.wire import OwnError

_SHUTTING_DOWN = OwnError(503, Kind.TRUNCATED, "stopline: the gateway is shutting down")


class Relay:
    def __init__(
        self, engine: Engine, upstreams: Mapping[str, Upstream], emit: Emit, redactor: Redactor
    ) -> None:
        self.engine = engine
        self.upstreams = upstreams
        self.emit = emit
        self.redactor = redactor
        self.health = {name: Health() for name in upstreams}
        self._exchanges: set[_Exchange] = set()

    async def handle(self, call: Call, upstream: Upstream) -> web.StreamResponse:
        exchange = _Exchange(self, call, upstream)
        self._exchanges.add(exchange)
        try:
            await self.engine.admit(call)
            return await exchange.run()
        except RefusedError as refusal:
            exchange.outcome = Outcome.REFUSED
            return refusal_response(refusal)
        except CallerLeftError:
            return web.Response(status=499)  # for no one: the connection is gone
        except asyncio.CancelledError:
            exchange.abandon()
            raise
        finally:
            self._exchanges.discard(exchange)
            self.engine.release(call)
            self.emit(RequestEnded(upstream.name, exchange.outcome, exchange.first_content_seconds))

    def cut_streams(self) -> None:
        """Tell the callers of streams that are still open why they end here."""
        for exchange in self._exchanges:
            exchange.abandon()


class _Exchange:
    """All the tries made for one call."""

    def __init__(self, relay: Relay, call: Call, asked: Upstream) -> None:
        self.outcome = Outcome.CANCELLED
        self._relay = relay
        self._call = call
        self._asked = asked
        self._transfer: Transfer | None = None
        self._retries = 0  # on the present upstream

    @property
    def first_content_seconds(self) -> float | None:
        at = self._transfer.first_content_at if self._transfer else None
        return None if at is None else at - self._call.arrived

    async def run(self) -> web.StreamResponse:
        waiting = self._order()
        upstream = self._next(waiting)
        failures: list[FailedTry] = []
        while upstream is not None:
            transfer = self._transfer = Transfer(self._call, upstream, self._outbound(upstream))
            await self._relay.engine.run(transfer)
            if transfer.fault is None:
                self._note_success(transfer)
                return transfer.response()
            failed = judge(transfer, self._relay.redactor)
            if transfer.downstream:
                self.outcome = Outcome.CUT
                self._note_failure(failed, Remedy.CUT)
                transfer.abort(error_frame(failed))
                return transfer.response()
            failures.append(failed)
            upstream = await self._recover(failed, waiting)
        self.outcome = Outcome.FAILED if self._call.wire or not failed.from_provider else Outcome.PASSED
        shown = failover.most_useful(failures, self._asked)
        hopeless = failover.is_hopeless([shown] if failover.blames_request(shown.verdict) else failures)
        return error_response(shown, hopeless=hopeless)

    def abandon(self) -> None:
        """The caller left, or the gateway has run out of time to drain."""
        transfer = self._transfer
        if transfer is None or transfer.reading is None or transfer.downstream is None or transfer.sending:
            return
        if transfer.reading.whole:  # Codex and some SDKs hang up as soon as they see the ending
            self._note_success(transfer)
        else:
            transfer.abort(transfer.reading.error_frame(_SHUTTING_DOWN))

    def _order(self) -> list[Upstream]:
        asked, relay = self._asked, self._relay
        if not asked.fallback or self._call.wire is None:
            return [asked]
        fallbacks = (relay.upstreams[name] for name in asked.fallback)
        usable = [asked, *(upstream for upstream in fallbacks if self._call.trusted or not upstream.key)]
        return sorted(
            usable, key=lambda upstream: relay.health[upstream.name].is_demoted(self._key(upstream))
        )

    def _next(self, waiting: list[Upstream]) -> Upstream | None:
        self._retries = 0
        while waiting:
            upstream = waiting.pop(0)
            if upstream is self._asked or self._call.as_fallback(upstream):
                return upstream
        return None

    def _outbound(self, upstream: Upstream) -> Outbound:
        outbound = (
            self._call.as_asked(upstream) if upstream is self._asked else self._call.as_fallback(upstream)
        )
        assert outbound is not None
        return outbound

    def _key(self, upstream: Upstream) -> int:
        """Stands for the key that this call presents to the upstream."""
        return hash(tuple(self._call.keys)) if upstream is self._asked and not upstream.key else 0

    async def _recover(self, failed: FailedTry, waiting: list[Upstream]) -> Upstream | None:
        """The upstream to ask next, once any wait is over."""
        call, upstream, verdict = self._call, failed.transfer.upstream, failed.verdict
        if call.wire is None or (failed.transfer.accepted and call.acts_on_provider):
            self._note_failure(failed, Remedy.ERROR)
            return None
        if self._retries < upstream.retries and not failed.fault.oversized:
            wait = failover.retry_wait(verdict, self._retries, monotonic() - call.arrived)
            if wait is not None and self._relay.health[upstream.name].spend_retry():
                self._retries += 1
                self._note_failure(failed, Remedy.RETRY)
                await asyncio.sleep(wait)
                return upstream
        if failover.blames_request(verdict):  # but the upstream that was asked for is never skipped
            waiting[:] = [other for other in waiting if other is self._asked]
        following = self._next(waiting)
        self._note_failure(failed, Remedy.FALLBACK if following else Remedy.ERROR, following)
        return following

    def _note_success(self, transfer: Transfer) -> None:
        if transfer.reading is None or not transfer.reading.recognised:
            self.outcome = Outcome.PASSED
            return
        self.outcome = Outcome.SUCCEEDED
        health = self._relay.health[transfer.upstream.name]
        if health.failing:
            self._relay.emit(UpstreamRecovered(transfer.upstream.name))
        health.note_success(self._key(transfer.upstream), self._retries)

    def _note_failure(self, failed: FailedTry, remedy: Remedy, following: Upstream | None = None) -> None:
        if self._call.wire is None and failed.from_provider:
            return  # agents probe paths that don't exist, and a 404 there says nothing of a model
        upstream, answer, verdict = failed.transfer.upstream, failed.transfer.answer, failed.verdict
        health = self._relay.health[upstream.name]
        health.failing = True
        if failover.blames_key(verdict):
            health.demote(self._key(upstream))
        status = None if answer is None else answer.status
        fallback = following.name if following else None
        if remedy is Remedy.ERROR and not failover.blames_request(verdict) and self._passed_over():
            remark = "a fallback with a stored key was skipped, since the caller sent no token"
            verdict = replace(verdict, detail=self._relay.redactor.detail(f"{verdict.detail} ({remark})"))
        self._relay.emit(UpstreamFailed(upstream.name, verdict, remedy, status, fallback))

    def _passed_over(self) -> bool:
        return not self._call.trusted and any(
            self._relay.upstreams[name].key for name in self._asked.fallback
        )
