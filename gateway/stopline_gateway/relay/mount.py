"""The relay, mounted at /relay/UPSTREAM."""

import asyncio
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from stopline.relay.call import Call, RefusedError
from stopline.relay.engine import Engine
from stopline.relay.events import Emit, Outcome, RelayEvent, RequestEnded
from stopline.relay.relay import Relay
from stopline.relay.replies import refusal_response
from stopline_gateway.access.settings import Settings
from stopline_gateway.journal.journal import Journal
from stopline_gateway.relay.access import authorize
from stopline_gateway.relay.notes import Coalescer, Note

PREFIX = "/relay/"


class MountedRelay:
    def __init__(
        self, settings: Settings, journal: Journal, draining: asyncio.Event, runs_active: Callable[[], int]
    ) -> None:
        self._journal = journal
        self._draining = draining
        self._runs_active = runs_active  # their agents may call this relay, so it serves them through a drain
        self._engine = Engine(settings.config.relay.requests, settings.config.relay.buffered_bytes)
        self._coalescer = Coalescer(self._write)
        self.listeners: list[Emit] = []
        self.apply(settings)

    def apply(self, settings: Settings) -> None:
        """Called at the start and after each reload. It cannot fail: the settings are already checked."""
        self._access = settings.access
        self._upstreams = settings.upstreams
        self._relay = Relay(self._engine, self._upstreams, self._emit, settings.redactor)

    def install(self, app: web.Application) -> None:
        app.router.add_route("*", PREFIX + "{target:(?s:.*)}", self.handle)
        app.cleanup_ctx.append(self.running)
        app.on_shutdown.append(self.drained)

    def busy(self) -> int:
        return self._engine.open_requests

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
            authorize(self._access, request, call, upstream)
            if self._draining.is_set() and not self._runs_active():
                raise RefusedError(503, "The gateway is shutting down. Try again shortly.")
        except RefusedError as refusal:
            self._emit(RequestEnded(name, Outcome.REFUSED))
            return refusal_response(refusal)
        return await self._relay.handle(call, upstream)

    def _emit(self, event: RelayEvent) -> None:
        for listener in self.listeners:
            listener(event)
        if not isinstance(event, RequestEnded):
            self._coalescer.take(event)

    def _write(self, note: Note) -> None:
        self._journal.note(note.type, note.upstream, note.at, note)
