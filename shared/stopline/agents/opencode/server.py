"""One subscription to an OpenCode server's events, shared by all the runs in one directory."""

import asyncio
import contextlib
from typing import Protocol, Self

from stopline.agents.opencode.api import OpenCodeApi, OpenCodeError, session_path
from stopline.agents.opencode.server_dialect import parent_of, session_of
from stopline.json_values import Object, object_at, parse_json, text_at
from stopline.processes.tasks import cancel_all
from stopline.sse import FrameTooLargeError, read_events

MAX_FRAME = 16 << 20
SILENT_SECONDS = 15.0  # OpenCode sends a heartbeat every 10 s
CONNECT_SECONDS = 5.0
CHECK_SECONDS = 1.0
STATUS_SECONDS = 10.0  # a request that reaches a server as it starts is never answered
_SSE = "text/event-stream"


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

    async def has_session(self, session: str) -> bool:
        """Raises OpenCodeError if the server does not say."""
        return await self._about_session("GET", session)

    async def delete_session(self, session: str) -> None:
        """Its subagents' sessions go with it. One that is gone already is no error."""
        await self._about_session("DELETE", session)

    async def _about_session(self, method: str, session: str) -> bool:
        try:
            await self.api.request(method, session_path(session))
        except OpenCodeError as error:
            if error.status != 404:
                raise
            return False
        return True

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
        async with self.api.stream("GET", "/event", seconds=SILENT_SECONDS) as response:
            if response.content_type != _SSE:
                raise OpenCodeError(f"{self.api.url} has no event stream", response.status)
            with contextlib.suppress(FrameTooLargeError):  # we subscribe again, and poll for what it held
                async for event in read_events(response.content.iter_any(), MAX_FRAME):
                    self._route(parse_json(event.data))

    def _route(self, event: object) -> None:
        if text_at(event, "type") == "server.connected":
            self.connected = True
            self._report_gap()
            self.first_connected.set()
            self._tried.set()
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
