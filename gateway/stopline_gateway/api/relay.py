"""What the relay has done: its totals and health, and the story of a request."""

import re
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import orjson
from aiohttp import web
from pydantic import Field
from sqlalchemy import Connection

from stopline.relay.events import RequestOutcome
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.filters import Time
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
)
from stopline_gateway.journal.windows import Periods, Window
from stopline_gateway.relay.report import RelayReport, relay_report
from stopline_gateway.relay.stories import (
    UNSERVED,
    Story,
    StoryFilter,
    count_stories,
    find_story,
    list_stories,
)

_ID = "[a-z0-9_]{1,64}"


class ReportQuery(Input):
    window: Window = Window.DAY


class StoriesQuery(Input):
    upstream: str | None = Field(None, pattern=NO_NUL, description="The one that the caller named.")
    caller: str | None = Field(None, pattern=NO_NUL)
    outcome: RequestOutcome | Literal["unserved"] | None = Field(
        None, description="`unserved` stands for `failed`, `cut` and `gave_up`."
    )
    since: Time | None = Field(None, description="Ended at or after this time.")
    window: Window | None = Field(None, description="Ended in this window of `GET /v1/relay`.")
    total: bool = Field(False, description="Whether to count all the requests that match.")
    limit: int = Field(50, ge=1, le=500)
    cursor: str | None = cursor_field(rf"^[0-9]{{1,18}}\.{_ID}$")


@dataclass(frozen=True)
class StoryPage:
    """Requests that had a failed try, or whose caller gave up, newest first."""

    requests: list[Story]
    next: str | None
    total: int | None


async def report(gateway: Gateway, request: web.Request) -> web.Response:
    window, relay = parse_query(request, ReportQuery).window, gateway.relay
    await relay.totals.write()
    read = partial(
        relay_report,
        window=window,
        periods=_periods(gateway, window),
        configured=list(gateway.config.upstreams),
        upstreams=relay.upstreams(),
        states=relay.states(),
    )
    return json_response(await gateway.journal.read(read))


async def stories(gateway: Gateway, request: web.Request) -> web.Response:
    query, own = parse_query(request, StoriesQuery), identity_of(request).caller
    if own is not None and query.caller not in (None, own):
        return json_response(StoryPage([], None, 0 if query.total else None))
    outcomes = UNSERVED if query.outcome == "unserved" else [query.outcome] if query.outcome else []
    since = [query.since, query.window and _periods(gateway, query.window).starts()[0]]
    wanted = StoryFilter(query.upstream, own or query.caller, outcomes, [at for at in since if at])
    await gateway.relay.totals.write()
    return json_response(await gateway.journal.search(partial(_page, query=query, wanted=wanted)))


def _page(connection: Connection, query: StoriesQuery, wanted: StoryFilter) -> StoryPage:
    at, _, id = (query.cursor or "").partition(".")
    found = list_stories(connection, wanted, (int(at), id) if at else None, query.limit + 1)
    written: list[Any] = [orjson.Fragment(data) for *_, data in found[: query.limit]]
    following = "{}.{}".format(*found[-2]) if len(found) > query.limit else None
    return StoryPage(written, following, count_stories(connection, wanted) if query.total else None)


def _periods(gateway: Gateway, window: Window) -> Periods:
    return Periods.of(window, int(time.time()), gateway.config.retention)


async def story(gateway: Gateway, request: web.Request) -> web.Response:
    id, caller = request.match_info["id"].strip().lower(), identity_of(request).caller
    if (at_hand := gateway.relay.story_at_hand(id)) and caller in (None, at_hand.caller):
        return json_response(at_hand)
    if re.fullmatch(_ID, id) and (
        found := await gateway.journal.read(partial(find_story, id=id, caller=caller))
    ):
        return json_response(found.encode())
    raise Problem(404, "there is no story of such a request: one is kept, for a week, only if a try failed")


ROUTES = [
    Route(
        "GET",
        "/v1/relay",
        report,
        Permission.READ,
        "What the relay's callers got, the tokens used, and how each upstream, key and model stands",
        query=ReportQuery,
        responses={200: RelayReport},
    ),
    Route(
        "GET",
        "/v1/relay/requests",
        stories,
        Permission.READ_OWN,
        "List the relayed requests that had a failed try",
        query=StoriesQuery,
        responses={200: StoryPage},
    ),
    Route(
        "GET",
        "/v1/relay/requests/{id}",
        story,
        Permission.READ_OWN,
        "Explain a relayed request, by its x-stopline-request-id",
        responses={200: Story, 404: Problem},
    ),
]
