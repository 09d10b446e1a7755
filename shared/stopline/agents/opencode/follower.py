"""Follows one turn on an OpenCode server: by its events, and by polling wherever those fall short."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from stopline.agents.opencode.api import OpenCodeApi, OpenCodeError, session_path
from stopline.agents.opencode.server import OpenCodeServer, status_type
from stopline.agents.opencode.server_dialect import IsEarlier, OpenCodeDialect, session_of, subagent_of
from stopline.json_values import Object, object_at, objects_in, text_at
from stopline.runs.observations import Observe
from stopline.runs.seam import AbortDescendant, Link, Stop

POLL_SECONDS = 0.25
QUIET_SECONDS = 0.5  # after so long without an event, a status that none told of is no race
UNREACHABLE_SECONDS = 20.0
UNRESPONSIVE_SECONDS = 120.0  # a server that is slow, or behind a failing proxy, may well be at work
UNSETTLED_SECONDS = 3.0  # a message is closed within milliseconds of its session going idle
STOP_SECONDS = 4.0
RECENT_MESSAGES = 20
# What a session can wait on for ever: the list that holds it, and the request that turns it down.
_REFUSALS = {"permission": ("reply", {"reply": "reject"}), "question": ("reject", None)}


class LostError(Exception):
    """The turn can no longer be followed."""


async def obey(link: Link, api: OpenCodeApi) -> Stop:
    """Carry out orders, and return at the order to stop."""
    while isinstance(order := await link.order(), AbortDescendant):
        with contextlib.suppress(OpenCodeError):  # the run's limits still hold if this fails
            await api.request("POST", session_path(order.descendant, "/abort"), seconds=2)
    return order


class Follower:
    def __init__(
        self,
        server: OpenCodeServer,
        observe: Observe,
        root: str | None,
        is_earlier: IsEarlier | None = None,
        *,
        refuses: bool,
    ) -> None:
        """`root` is `None` on a private server, whose first session it is, and empty until one is made.

        `refuses`: turn down the permissions that the turn asks for, since nobody else will answer.
        """
        self._server = server
        self._api = server.api
        self._refuses = refuses
        self._asked: dict[str, str] = {}
        self._wake = asyncio.Event()
        self._stale = False
        self._stream_broke = False
        self._fault: Exception | None = None
        self.heard = False  # the stream is known to tell of this turn
        self._watched: set[str | None] = set()
        self._heard_at = time.monotonic()
        self.dialect = OpenCodeDialect(root, observe, is_earlier)
        if root != "":
            self._watch(root)

    def _watch(self, session: str | None) -> None:
        self._watched.add(session)
        self._server.watchers[session] = self

    def close(self) -> None:
        for session in self._watched:
            if self._server.watchers.get(session) is self:
                del self._server.watchers[session]

    def event(self, event: object) -> None:
        dialect, known = self.dialect, len(self.dialect.sessions)
        try:
            dialect.event(event)
        except Exception as error:  # it must end this run, and not the subscription that others share
            self._fault = error
            self._wake.set()
        self.heard = True
        self._heard_at = time.monotonic()
        if (session := session_of(event)) not in dialect.sessions:
            return
        self._watch(session)
        if len(dialect.sessions) > known:
            for name in dialect.sessions.keys() - self._watched:
                self._watch(name)
        topic, _, verb = text_at(event, "type").partition(".")
        if verb == "asked" and topic in _REFUSALS and self._refuses:
            self._asked[text_at(object_at(event, "properties"), "id")] = topic
        elif (topic, verb) == ("session", "deleted"):
            self._stale = True
        if dialect.over or dialect.unexplained or self._asked or self._stale or dialect.turn.must_abort:
            self._wake.set()

    def missed_events(self) -> None:
        if self.dialect.root is None and not self._server.first_connected.is_set():
            return  # a private server gets no work until we are subscribed
        self._stream_broke = True
        self.dialect.missed_events()
        self._poll_soon()

    def _poll_soon(self) -> None:
        self._stale = True
        self._wake.set()

    def statuses(self, statuses: Object) -> None:
        if time.monotonic() - self._heard_at > QUIET_SECONDS and any(
            status_type(statuses, name) != session.status or session.status == "idle"
            for name, session in self.dialect.sessions.items()
            if self.dialect.is_live(name)
        ):
            self._poll_soon()

    async def follow(self, no_response: Callable[[], Awaitable[None]] | None = None) -> None:
        """Return when the turn is over. `no_response` hears of each poll that finds it idle and empty."""
        dialect, turn = self.dialect, self.dialect.turn
        reached_at, unsettled_at = time.monotonic(), math.inf
        while not (dialect.over or self._fault):
            self._wake.clear()
            asked_at = time.monotonic()
            try:
                await self._refuse()
                if self._in_doubt:
                    await self.poll()
                    if no_response and turn.status == "idle" and not (turn.responded or turn.failed):
                        await no_response()
                if turn.must_abort and dialect.root:
                    await self._api.request("POST", session_path(dialect.root, "/abort"))
                    turn.must_abort = False
                reached_at = time.monotonic()
            except OpenCodeError as error:
                self._stale = True
                patience = UNREACHABLE_SECONDS if error.nobody_listens else UNRESPONSIVE_SECONDS
                if time.monotonic() - reached_at > patience:
                    raise LostError(str(error)) from error
            if turn.settled or not dialect.unexplained:
                unsettled_at = math.inf
            elif min(asked_at, reached_at) - unsettled_at > UNSETTLED_SECONDS:  # a slow poll proves nothing
                self._end_unsettled()
            else:
                unsettled_at = min(unsettled_at, time.monotonic())
            if self._in_doubt and not dialect.over:
                await self._pause()
            elif not dialect.over:
                await self._wake.wait()
                reached_at = time.monotonic()
        if self._fault:
            raise self._fault

    def _end_unsettled(self) -> None:
        if self._stream_broke or not self._server.connected:
            raise LostError("the session went idle in mid-answer, as it does when its server restarts")
        if not self.dialect.told_busy:  # else the stream, which never broke, will tell of the end
            self.dialect.close()

    async def _pause(self) -> None:
        await asyncio.sleep(POLL_SECONDS / 5)
        if not (self.dialect.unexplained and self.dialect.turn.settled):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._wake.wait()

    @property
    def _in_doubt(self) -> bool:
        silent = self.dialect.turn.begun and not self.heard
        return self._stale or silent or self.dialect.unexplained or not self._server.connected

    async def poll(self) -> None:
        dialect = self.dialect
        self._stale = False
        if dialect.root is None:
            return
        revision = dialect.revision
        await self._poll_session(dialect.root, await self._server.statuses(), revision, {dialect.root})
        for topic in _REFUSALS if self._refuses and dialect.turn.status != "idle" else ():
            for request in await self._listed(f"/{topic}"):
                if text_at(request, "sessionID") in dialect.sessions:
                    self._asked[text_at(request, "id")] = topic
        await self._refuse()

    async def _poll_session(self, name: str, statuses: Object, revision: int, met: set[str]) -> None:
        dialect = self.dialect
        messages = await self._messages(name)
        children = await self._listed(session_path(name, "/children"))
        if name == dialect.root:
            dialect.note_start(object_at(message, "info") for message in messages)
        parts = (part for message in dialect.own(messages) for part in objects_in(message.get("parts")))
        called = [subagent_of(part) for part in parts]
        new = [info for info in children if not dialect.is_earlier(info) or text_at(info, "id") in statuses]
        # Children go first: the end of the root's turn closes the account.
        for info in new + called:
            child = text_at(info, "id")
            busy = status_type(statuses, child) != "idle"
            if child and child not in met:
                met.add(child)
                dialect.child(info)
                self._watch(child)
                if child in dialect.sessions and (busy or dialect.is_live(child)):
                    await self._poll_session(child, statuses, revision, met)
        dialect.snapshot(name, object_at(statuses, name), messages, revision)

    async def _messages(self, name: str) -> list[Object]:
        path = session_path(name, "/message")
        try:
            recent = objects_in(await self._api.get(path, limit=RECENT_MESSAGES))
            known = self.dialect.sessions[name].messages
            if len(recent) < RECENT_MESSAGES or text_at(recent[0].get("info"), "id") in known:
                return recent
            return objects_in(await self._api.get(path))
        except OpenCodeError as error:
            if error.status != 404:
                raise
            if name == self.dialect.root and not self.dialect.turn.settled:
                raise LostError("the session is gone from the OpenCode server") from error
            return []

    async def _listed(self, path: str) -> list[Object]:
        try:
            return objects_in(await self._api.get(path))
        except OpenCodeError as error:
            if error.status in (None, 401) or error.status >= 500:
                raise
            return []  # this version of OpenCode has no such list

    async def _refuse(self) -> None:
        for request, topic in list(self._asked.items()):
            verb, body = _REFUSALS[topic]
            try:
                await self._api.request("POST", f"/{topic}/{quote(request, safe='')}/{verb}", body)
            except OpenCodeError as error:
                if error.status != 404:  # one refusal turns down the session's other requests too
                    raise
            del self._asked[request]

    async def tear_down(self, seconds: float = STOP_SECONDS) -> bool:
        """Abort what is left of the turn until all of it is seen idle. False if that was not seen in time.

        A subagent in the background outlives the root's turn, and would wake the root when it ends.
        """
        dialect = self.dialect
        if dialect.over:
            live = [name for name in dialect.sessions if dialect.is_live(name)]
            return not live or await self._abort(live, seconds)
        if not await self._abort([dialect.root] if dialect.root else [], seconds):
            return False
        with contextlib.suppress(TimeoutError, OpenCodeError, LostError):
            async with asyncio.timeout(1):
                await self.poll()  # a tool may have begun just before the abort, and must not run twice
        return True

    async def _abort(self, busy: list[str], seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    for name in busy:
                        with contextlib.suppress(OpenCodeError):
                            await self._api.request("POST", session_path(name, "/abort"))
                    with contextlib.suppress(OpenCodeError):
                        statuses = await self._server.statuses()
                        busy = [n for n in self.dialect.sessions if status_type(statuses, n) != "idle"]
                        if not busy:
                            return True
                    await asyncio.sleep(0.05)
        return False
