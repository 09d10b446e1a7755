"""The relay proper: what it remembers between requests, and the start and end of each."""

import asyncio
import random
from collections.abc import Mapping

from aiohttp import web

from stopline.redaction import Redactor
from stopline.relay.choices import Affinity
from stopline.relay.engine import Engine
from stopline.relay.events import Emit, RequestEnded, RequestOutcome
from stopline.relay.exchange import Exchange, Setup
from stopline.relay.headers import ID_HEADER, TRIES_HEADER
from stopline.relay.health import UpstreamHealth
from stopline.relay.inbound import Inbound, RefusedError
from stopline.relay.replies import refusal_response
from stopline.relay.transfer import CallerGoneError
from stopline.relay.upstream import Upstream

ID_PREFIX = "req_"


class Relay:
    def __init__(
        self, engine: Engine, upstreams: Mapping[str, Upstream], emit: Emit, redactor: Redactor
    ) -> None:
        self.setup = Setup(engine, emit, Affinity(), {}, {}, redactor)
        self._exchanges: set[Exchange] = set()
        self.configure(upstreams, redactor)

    def configure(self, upstreams: Mapping[str, Upstream], redactor: Redactor) -> None:
        """Open requests finish as they began. An upstream keeps its health unless its URL has changed."""
        old = self.setup
        kept = {
            name for name, it in old.upstreams.items() if name in upstreams and upstreams[name].url == it.url
        }
        health = {name: old.health[name] if name in kept else UpstreamHealth() for name in upstreams}
        for name in kept:
            health[name].forget_keys(
                {key.name for key in set(old.upstreams[name].keys) - set(upstreams[name].keys)}
            )
        self.setup = old._replace(upstreams=upstreams, health=health, redactor=redactor)

    async def handle(self, inbound: Inbound, upstream: Upstream) -> web.StreamResponse:
        setup = self.setup
        exchange = Exchange(setup, inbound, upstream, _new_id())
        self._exchanges.add(exchange)
        try:
            await setup.engine.admit(inbound)
            return await exchange.run()
        except RefusedError as refusal:
            exchange.outcome = RequestOutcome.REFUSED
            return _refusal(refusal, exchange.id)
        except CallerGoneError:
            exchange.note_caller_gone()
            return web.Response(status=499)  # for no one: the connection is gone
        except asyncio.CancelledError:
            exchange.note_caller_gone()
            raise
        finally:
            self._exchanges.discard(exchange)
            setup.engine.release(inbound)
            setup.emit(exchange.summary())

    def refuse(self, inbound: Inbound, upstream: Upstream, refusal: RefusedError) -> web.Response:
        self.setup.emit(RequestEnded(upstream.name, RequestOutcome.REFUSED, caller=inbound.caller))
        return _refusal(refusal, _new_id())

    def open_request(self, id: str) -> RequestEnded | None:
        """As it stands so far."""
        return next((exchange.summary() for exchange in self._exchanges if exchange.id == id), None)

    def cut_streams(self) -> None:
        """Tell the callers of streams that are still open why they end here."""
        for exchange in self._exchanges:
            exchange.shut_down()


def _new_id() -> str:
    return f"{ID_PREFIX}{random.getrandbits(80):020x}"


def _refusal(refusal: RefusedError, id: str) -> web.Response:
    response = refusal_response(refusal)
    response.headers.update({ID_HEADER: id, TRIES_HEADER: "0"})
    return response
