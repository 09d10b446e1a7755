"""The journal's events, as SSE streams and as pages."""

import asyncio
import contextlib
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from aiohttp import web
from pydantic import Field

from stopline.runs.events import EventType
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import (
    NO_NUL,
    Input,
    Route,
    cursor_field,
    identity_of,
    json_response,
    parse_query,
    run_id,
)
from stopline_gateway.api.runs import visible_run
from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal import queries
from stopline_gateway.journal.feed import Topic, frames

EVENT_STREAM = "text/event-stream"
_EVENT_ID = r"[0-9]{0,18}"
_SCANNED_EVENTS = 20_000  # in one read for a caller, whose events have no index of their own
_PIECE_BYTES = 65_536
_PIECE_SECONDS = 10  # a subscriber that takes longer over one piece has stopped reading
_HEADERS = {
    "Content-Type": EVENT_STREAM,
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}


class StreamQuery(Input):
    after: int | None = Field(None, ge=0, le=10**15, description="As Last-Event-ID, which overrules it.")
    answers: bool = Field(True, description="Whether to send the pieces of live answers.")
    follow: bool = Field(True, description="Whether to stay open for events that are yet to come.")


class RelayQuery(Input):
    upstream: str | None = Field(None, pattern=NO_NUL)
    limit: int = Field(50, ge=1, le=500)
    cursor: str | None = cursor_field("^[0-9]{1,18}$")


@dataclass(frozen=True)
class RelayPage:
    """The relay's events, newest first, each as on the stream and with its id."""

    events: list[dict[str, Any]]
    next: str | None


async def all_events(gateway: Gateway, request: web.Request) -> web.StreamResponse:
    query = parse_query(request, StreamQuery)
    after = _resume_point(request, query)
    head = await gateway.journal.read(queries.last_event)
    # An id past the head comes from another journal, and waiting for it would hide every event until then.
    start = head if after is None else min(after, head)
    topic = Topic(None, query.answers, identity_of(request).caller)
    # A client that is cut off before its first event must still know where to resume.
    preamble = b"" if start == after else b"id: %d\n" % start
    return await _Stream(gateway, request, topic, start).serve(preamble, up_to=None if query.follow else head)


async def run_events(gateway: Gateway, request: web.Request) -> web.StreamResponse:
    run, query = run_id(request), parse_query(request, StreamQuery)
    after = _resume_point(request, query) or 0
    # The head is read first: an id past it could lie past the end of a run that ends between the reads.
    head = await gateway.journal.read(queries.last_event) if after or not query.follow else 0
    standing = await visible_run(gateway, request)
    if standing.final and after >= standing.event:
        return web.Response(status=204)  # the one answer that stops an EventSource from reconnecting
    return await _Stream(gateway, request, Topic(run, query.answers), min(after, head)).serve(
        up_to=None if query.follow else head
    )


def _resume_point(request: web.Request, query: StreamQuery) -> int | None:
    last = request.headers.get("Last-Event-ID", "")
    if not re.fullmatch(_EVENT_ID, last):
        raise Problem(400, "Last-Event-ID should be the id of an event, which is a whole number")
    return int(last) if last else query.after


class _Stream:
    """Replays from the journal until it has caught up, then follows the feed."""

    def __init__(self, gateway: Gateway, request: web.Request, topic: Topic, after: int) -> None:
        self._gateway = gateway
        self._journal = gateway.journal
        self._most_subscribers = gateway.config.limits.subscribers
        self._request = request
        self._topic = topic
        self._after = after
        self._response = web.StreamResponse(headers=_HEADERS)

    async def serve(self, preamble: bytes = b"", *, up_to: int | None) -> web.StreamResponse:
        """With `up_to`, the stream ends at that event."""
        feed = self._journal.feed
        if feed.subscribers >= self._most_subscribers:
            raise Problem(503, f"{feed.subscribers} streams are open already (limits.subscribers)")
        feed.subscribers += 1
        try:
            with contextlib.suppress(ConnectionError, JournalUnavailableError):  # the client will resume
                await self._response.prepare(self._request)
                await self._response.write(b"retry: 1000\n%s\n" % preamble)
                await (self._send() if up_to is None else self._replay(up_to))
        finally:
            feed.subscribers -= 1
        return self._response

    async def _send(self) -> None:
        if await self._replay(up_to=self._journal.feed.head):
            return
        with self._journal.feed.subscribe(self._topic, self._after, self._disconnect) as subscription:
            if await self._replay(up_to=subscription.start):
                return
            while (chunk := await subscription.take()) is not None:
                await self._write(chunk)

    async def _replay(self, up_to: int) -> bool:
        """Whether that reached the end of the run."""
        run, answers, caller = self._topic
        self._check_token()
        while self._after < up_to:
            end = min(up_to, self._after + _SCANNED_EVENTS) if caller else up_to
            page = await self._journal.read(
                partial(
                    queries.events_after,
                    after=self._after,
                    up_to=end,
                    run=run,
                    answers=answers,
                    caller=caller,
                )
            )
            self._check_token()
            self._after = page[-1].id if page else end
            ended = run and page and page[-1].type == EventType.RUN_ENDED
            chunk = frames(page)
            del page  # a slow reader may keep us here for long
            await self._write(chunk)
            if ended:
                return True
        return False

    async def _write(self, chunk: bytes) -> None:
        """In pieces, so that a slow subscriber is told from a stuck one and the socket holds no copy."""
        for start in range(0, len(chunk), _PIECE_BYTES):
            try:
                async with asyncio.timeout(_PIECE_SECONDS):
                    await self._response.write(chunk[start : start + _PIECE_BYTES])
            except TimeoutError:
                self._journal.feed.dropped += 1
                self._disconnect()
                raise ConnectionResetError from None

    def _check_token(self) -> None:
        """A reload that revokes a token disconnects the feed's subscribers, but not those still replaying."""
        if self._gateway.access.identity_behind(self._request) != identity_of(self._request):
            raise ConnectionResetError

    def _disconnect(self) -> None:
        if self._request.transport:
            self._request.transport.abort()


async def relay_events(gateway: Gateway, request: web.Request) -> web.Response:
    query = parse_query(request, RelayQuery)
    before = int(query.cursor) if query.cursor else None
    found = await gateway.journal.read(
        partial(queries.relay_events, upstream=query.upstream, before=before, limit=query.limit + 1)
    )
    page = [orjson.loads(event.data) | {"id": event.id} for event in found[: query.limit]]
    return json_response(RelayPage(page, str(found[-2].id) if len(found) > query.limit else None))


_STREAM = partial(
    Route,
    "GET",
    permission=Permission.READ_OWN,
    query=StreamQuery,
    headers={"Last-Event-ID": {"type": "string", "pattern": f"^{_EVENT_ID}$"}},
)
ROUTES = [
    _STREAM(
        "/v1/events",
        all_events,
        summary="Follow every event, or a caller's own, from now on",
        responses={200: EVENT_STREAM},
    ),
    _STREAM(
        "/v1/runs/{id}/events",
        run_events,
        summary="Follow a run from its first event to its last",
        responses={200: EVENT_STREAM, 204: None},
    ),
    Route(
        "GET",
        "/v1/relay/events",
        relay_events,
        Permission.READ,
        "List the relay's failures and recoveries",
        query=RelayQuery,
        responses={200: RelayPage},
    ),
]
