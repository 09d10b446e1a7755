"""One subscription to an OpenCode server's events, shared by all the runs in one directory."""

import asyncio
import contextlib
import importlib
import re
from collections.abc import AsyncIterator, Callable
from typing import Protocol, Self

from stopline.agents.opencode.api import OpenCodeApi, OpenCodeError
from stopline.agents.opencode.server_dialect import parent_of, session_of
from stopline.json_values import Object, object_at, parse_json, text_at
from stopline.processes.tasks import cancel_all

MAX_FRAME = 16 << 20
SILENT_SECONDS = 15.0  # OpenCode sends a heartbeat every 10 s
CONNECT_SECONDS = 5.0
CHECK_SECONDS = 1.0
STATUS_SECONDS = 10.0  # a request that reaches a server as it starts is never answered
_SSE = "text/event-stream"
_FRAME_END = re.compile(rb"(?s:.*)(?:\n\r?\n|\r\r)")


class Watcher(Protocol):
    def event(self, event: object) -> None: ...

    def missed_events(self) -> None:
        """The server replays nothing, so only a poll can tell what happened meanwhile."""

    def statuses(self, statuses: Object) -> None:
        """A recent reading of every busy session's status."""


class OpenCodeServer:
    def __init__(
        self, url: str, directory: str | None = None, password: str | None = None, username: str = "opencode"
    ) -> None:
        self.api = OpenCodeApi(url, directory, password, username)
        self.connected = False
        self.watchers: dict[str | None, Watcher] = {}  # by session; `None` takes all the others
        self.first_connected = asyncio.Event()
        self._tried = asyncio.Event()
        self._refusal: OpenCodeError | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self.subscribe()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def load(self) -> None:
        """Pay for the libraries now, while there is a server to wait for anyway."""
        self.api.open()
        importlib.import_module("httpx_sse")

    def subscribe(self) -> None:
        self._tasks = [asyncio.create_task(self._stay_subscribed()), asyncio.create_task(self._cross_check())]

    async def aclose(self) -> None:
        await cancel_all(*self._tasks)
        await self.api.close()

    async def check(self) -> None:
        if not all(text_at(status, "type") for status in (await self.statuses()).values()):
            raise OpenCodeError(f"{self.api.url} does not list its sessions; is it an OpenCode server?")

    async def statuses(self) -> Object:
        found = await self.api.request("GET", "/session/status", seconds=STATUS_SECONDS)
        return found if isinstance(found, dict) else {}

    async def subscribed(self) -> None:
        """Wait for `server.connected`, unless the stream is not to be had and polling must do."""
        if not self._tried.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CONNECT_SECONDS):
                    await self._tried.wait()

    async def await_events(self) -> None:
        """Wait for the first `server.connected`. Raises if it is refused, as it is for a bad config."""
        while not self.first_connected.is_set():
            if self._refusal:
                raise self._refusal
            self._tried.clear()
            await self._tried.wait()

    async def _stay_subscribed(self) -> None:
        pause = 0.0
        while True:
            try:
                await self._read_events()
            except OpenCodeError as error:
                self._refusal = error if error.status else None
            pause = 0.05 if self.connected else min(pause * 2 + 0.1, 2)
            self.connected = False
            self._tried.set()
            self._report_gap()
            await asyncio.sleep(pause)

    async def _read_events(self) -> None:
        import httpx
        from httpx_sse import EventSource

        async with self.api.stream("GET", "/event", seconds=SILENT_SECONDS) as response:
            if response.content_type != _SSE:
                raise OpenCodeError(f"{self.api.url} has no event stream", response.status)
            frames = _whole_frames(response.content.iter_any(), self._report_gap)
            bounded = httpx.Response(200, headers={"content-type": _SSE}, content=frames)
            async with contextlib.aclosing(EventSource(bounded).aiter_sse()) as events:
                async for frame in events:
                    self._route(parse_json(frame.data.encode()))

    def _route(self, event: object) -> None:
        if text_at(event, "type") == "server.connected":
            self.connected = True
            self.first_connected.set()
            self._tried.set()
            self._report_gap()
            return
        watchers = self.watchers
        if watcher := watchers.get(session_of(event)) or watchers.get(parent_of(event)) or watchers.get(None):
            watcher.event(event)

    def _report_gap(self) -> None:
        for watcher in set(self.watchers.values()):
            watcher.missed_events()

    async def _cross_check(self) -> None:
        """One request for all runs finds those whose events went missing on a stream that looks well."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if self.connected and self.watchers:
                with contextlib.suppress(OpenCodeError):
                    statuses = await self.statuses()
                    for watcher in set(self.watchers.values()):
                        watcher.statuses(statuses)


def status_type(statuses: Object, session: str) -> str:
    return text_at(object_at(statuses, session), "type") or "idle"


async def _whole_frames(chunks: AsyncIterator[bytes], dropped: Callable[[], None]) -> AsyncIterator[bytes]:
    """Pass on whole frames only and drop any past the bound, which httpx-sse would buffer without end."""
    held, oversized = bytearray(), False
    async for chunk in chunks:
        searched = max(len(held) - 2, 0)
        held += chunk
        if end := _FRAME_END.match(held, searched):
            if oversized:
                dropped()
            else:
                yield bytes(held[: end.end()])
            held, oversized = held[end.end() :], False
        elif len(held) > MAX_FRAME:
            held, oversized = held[-2:], True
            dropped()
