"""The relay, mounted at /relay/UPSTREAM."""

from collections.abc import AsyncIterator

from aiohttp import web

from stopline.relay.call import Call, RefusedError
from stopline.relay.engine import Engine
from stopline.relay.events import Outcome, RelayEvent, RequestEnded
from stopline.relay.relay import Relay
from stopline.relay.replies import refusal_response
from stopline_gateway.gateway import Gateway
from stopline_gateway.relay.access import authorize
from stopline_gateway.relay.config import resolve_upstreams
from stopline_gateway.relay.notes import Coalescer, Note

PREFIX = "/relay/"


def install(app: web.Application, gateway: Gateway) -> None:
    mount = _Mount(gateway)
    app.router.add_route("*", PREFIX + "{target:(?s:.*)}", mount.handle)
    app.cleanup_ctx.append(mount.running)
    app.on_shutdown.append(mount.drained)


class _Mount:
    def __init__(self, gateway: Gateway) -> None:
        config = gateway.config
        self._gateway = gateway
        self._upstreams = resolve_upstreams(config.upstreams, config.relay, gateway.environment)
        self._engine = Engine(config.relay.requests, config.relay.buffered_bytes)
        self._relay = Relay(self._engine, self._upstreams, self._emit, gateway.redactor)
        self._coalescer = Coalescer(self._write)
        gateway.busy.append(lambda: self._engine.open_requests)

    async def running(self, _: web.Application) -> AsyncIterator[None]:
        async with self._engine:
            yield
        self._coalescer.close()

    async def drained(self, _: web.Application) -> None:
        self._relay.cut_streams()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        # The router's match is decoded, and the upstream must get the path as it was spelled.
        target = request.rel_url.raw_path_qs.removeprefix(PREFIX)
        name = target.partition("/")[0].partition("?")[0]
        if (upstream := self._upstreams.get(name)) is None:
            detail = f"There is no upstream {name[:64]!r}. Add it to the config under [upstreams]."
            return refusal_response(RefusedError(404, detail))
        call = Call(request, target[len(name) :])
        try:
            authorize(self._gateway.access, request, call, upstream)
            if self._gateway.draining.is_set() and not self._runs_are_draining():
                raise RefusedError(503, "The gateway is shutting down. Try again shortly.")
        except RefusedError as refusal:
            self._emit(RequestEnded(name, Outcome.REFUSED))
            return refusal_response(refusal)
        return await self._relay.handle(call, upstream)

    def _runs_are_draining(self) -> bool:
        """Their agents may be calling this relay, and could not finish without it."""
        return any(map(self._gateway.runner.running, self._gateway.agents))

    def _emit(self, event: RelayEvent) -> None:
        for listener in self._gateway.relay_listeners:
            listener(event)
        if not isinstance(event, RequestEnded):
            self._coalescer.take(event)

    def _write(self, note: Note) -> None:
        self._gateway.journal.note(note.type, note.upstream, note.at, note)
