"""`stopline-gateway why`."""

import os
from contextlib import suppress

import click
import orjson

from stopline.gateway_api import GatewayApi
from stopline.json_values import Object
from stopline.runs.events import EventType
from stopline.runs.record import State
from stopline.sse import FrameTooLargeError, read_events
from stopline.urls import is_local, proxy_for
from stopline_gateway.commands.client import Client
from stopline_gateway.commands.options import json_option, url_option
from stopline_gateway.commands.output import show, show_json, terminal_width
from stopline_gateway.commands.request_story import story_lines
from stopline_gateway.commands.views import explanation
from stopline_gateway.commands.wording import why_runs_wait

QUIET_SECONDS = 0.3
LISTEN_SECONDS = 3
_OUTDATES_A_VERDICT = (EventType.ANSWER, EventType.TOOL_STARTED, EventType.ATTEMPT_ENDED)


@click.command("why")
@click.argument("run", required=False)
@json_option
@url_option
def command(run: str | None, as_json: bool, url: str) -> None:
    """Say why a run ended as it did, and what to do next.

    RUN is an id, or six or more characters of one. Without it, the newest failed run is explained.
    It may also be a relayed request's x-stopline-request-id.
    """
    client = Client(url)
    if run is None:
        failed = client.runs({"state": State.FAILED}, 1)["runs"]
        if not failed:
            raise click.ClickException("no run has failed; name a RUN from `stopline-gateway runs`")
        run = str(failed[0]["id"])
    if run.strip().lower().startswith("req_"):
        story = client.relayed_request(run.strip())
        show_json(story) if as_json else show(story_lines(story))
        return
    record = client.run(run)
    if as_json:
        show_json(record)
        return
    waiting_on: list[Object] = []
    queue = ""
    if record["state"] == State.RUNNING:
        import asyncio

        waiting_on = asyncio.run(_last_verdict(client.api, record))
    elif record["state"] == State.QUEUED:
        queue = "".join(why_runs_wait(agent) for agent in client.agents() if agent["name"] == record["agent"])
    show(explanation(record, waiting_on, terminal_width(), queue))


async def _last_verdict(api: GatewayApi, record: Object) -> list[Object]:
    """What an open attempt last reported, which only its events hold. Their stream has no end to wait for."""
    import asyncio

    import aiohttp

    found: list[Object] = []
    url = f"{api.url}/v1/runs/{record['id']}/events"
    proxy = None if is_local(api.url) else proxy_for(api.url, os.environ)
    try:
        async with (
            asyncio.timeout(LISTEN_SECONDS),
            aiohttp.ClientSession(headers=api.headers) as http,
            http.get(url, proxy=proxy, allow_redirects=False) as response,
        ):
            events = read_events(response.content.iter_any())
            with suppress(TimeoutError, StopAsyncIteration):
                while event := await asyncio.wait_for(anext(events), QUIET_SECONDS):
                    if event.name == EventType.VERDICT:
                        verdict = orjson.loads(event.data)
                        found = found if verdict.get("descendant") else [verdict]
                    elif event.name in _OUTDATES_A_VERDICT:
                        found = []
    except (TimeoutError, aiohttp.ClientError, FrameTooLargeError):
        return []  # what was read so far may be long past
    return found
