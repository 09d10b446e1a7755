"""The relay, mounted at /relay/UPSTREAM."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping

from aiohttp import web

from stopline.relay.engine import Engine
from stopline.relay.events import Emit, RelayEvent, RequestEnded, TryEnded
from stopline.relay.inbound import Inbound, RefusedError
from stopline.relay.relay import Relay
from stopline.relay.replies import refusal_response
from stopline.relay.upstream import Upstream
from stopline_gateway.access.settings import Settings
from stopline_gateway.journal.journal import Journal
from stopline_gateway.relay.access import authorize
from stopline_gateway.relay.availability import UpstreamState
from stopline_gateway.relay.model_names import ModelNames
from stopline_gateway.relay.notes import Coalescer, Note
from stopline_gateway.relay.stories import Story, story_of
from stopline_gateway.relay.totals import RelayTotals

PREFIX = "/relay/"
_LAST_WRITE_SECONDS = 2


class MountedRelay:
    def __init__(
        self, settings: Settings, journal: Journal, draining: asyncio.Event, runs_active: Callable[[], int]
    ) -> None:
        self.listeners: list[Emit] = []
        self.names = ModelNames()
        self.totals = RelayTotals(journal.database, self.names)
        self._journal = journal
        self._draining = draining
        self._runs_active = runs_active  # their agents may call this relay, so it serves them through a drain
        self._engine = Engine()
        self._relay = Relay(self._engine, {}, self._emit, settings.redactor)
        self._coalescer = Coalescer(self._write)
        self.apply(settings)

    def apply(self, settings: Settings) -> None:
        """Called at the start and after each reload. It cannot fail: the settings are already checked."""
        self._access = settings.access
        self._engine.max_requests = settings.config.relay.requests
        self._engine.space.limit = settings.config.relay.buffered_bytes
        self._relay.configure(settings.upstreams, settings.redactor)
        self.names.redactor = settings.redactor

    def install(self, app: web.Application) -> None:
        app.router.add_route("*", PREFIX + "{target:(?s:.*)}", self.handle)
        app.cleanup_ctx.append(self.running)
        app.on_shutdown.append(self.drained)

    def busy(self) -> int:
        return self._engine.open_requests

    def upstreams(self) -> Mapping[str, Upstream]:
        return self._relay.setup.upstreams

    def states(self) -> dict[str, UpstreamState]:
        """How each upstream stands on this replica now."""
        health = self._relay.setup.health
        return {
            name: UpstreamState(name, it, self.totals.served_at, self.totals.failed_at, self.names)
            for name, it in health.items()
        }

    def story_at_hand(self, id: str) -> Story | None:
        """Of a request that is open, or that ended too lately to be in the journal for sure."""
        if story := self.totals.recent.get(id):
            return story
        request = self._relay.open_request(id)
        return request and story_of(request, self.names, ended=False)

    async def running(self, _: web.Application) -> AsyncIterator[None]:
        writing = asyncio.create_task(self.totals.keep_writing())
        async with self._engine:
            yield
        self._coalescer.close()
        writing.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await writing
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.totals.write(), _LAST_WRITE_SECONDS)
        self.totals.save()

    async def drained(self, _: web.Application) -> None:
        self._relay.cut_streams()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        # The router's match is decoded, and the upstream must get the path as it was spelled.
        target = request.rel_url.raw_path_qs.removeprefix(PREFIX)
        name = target.partition("/")[0].partition("?")[0]
        if (upstream := self._relay.setup.upstreams.get(name)) is None:
            detail = f"There is no upstream {name[:64]!r}. Add it to the config under [upstreams]."
            return refusal_response(RefusedError(404, detail))
        inbound = Inbound(request, target[len(name) :])
        try:
            authorize(self._access, request, inbound, upstream)
            if self._draining.is_set() and not self._runs_active():
                raise RefusedError(503, "The gateway is shutting down. Try again shortly.")
        except RefusedError as refusal:
            return self._relay.refuse(inbound, upstream, refusal)
        return await self._relay.handle(inbound, upstream)

    def _emit(self, event: RelayEvent) -> None:
        for listener in self.listeners:
            listener(event)
        if isinstance(event, RequestEnded):
            self.totals.count(event)
        elif not isinstance(event, TryEnded):
            self._coalescer.take(event)
        else:
            if event.in_background:
                self.totals.count_try(event, served=False)
            if event.verdict:
                self._coalescer.take(event)

    def _write(self, note: Note) -> None:
        self._journal.note(note.type, note.upstream, note.at, note)
