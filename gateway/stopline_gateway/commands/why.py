"""`stopline-gateway why`."""

import shutil
import time
from contextlib import suppress

import click
import orjson

from stopline.gateway_api import GatewayApi
from stopline.json_values import Object
from stopline.runs.events import EventType
from stopline.runs.record import State
from stopline.urls import is_local
from stopline_gateway.commands.client import Client
from stopline_gateway.commands.options import json_option, url_option
from stopline_gateway.commands.output import show, show_json
from stopline_gateway.commands.request_story import story_lines
from stopline_gateway.commands.views import explanation

WIDEST = 110
QUIET_SECONDS = 0.3
LISTEN_SECONDS = 1.5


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
    waiting_on = _last_verdict(client.api, record) if record["state"] == State.RUNNING else []
    show(explanation(record, waiting_on, min(shutil.get_terminal_size((WIDEST, 0)).columns, WIDEST)))


def _last_verdict(api: GatewayApi, record: Object) -> list[Object]:
    """What an open attempt last reported, which only its events hold. Their stream has no end to wait for."""
    import httpx
    from httpx_sse import connect_sse

    found: list[Object] = []
    give_up = time.monotonic() + LISTEN_SECONDS
    timeout = httpx.Timeout(LISTEN_SECONDS, read=QUIET_SECONDS)
    url = f"{api.url}/v1/runs/{record['id']}/events"
    with (
        suppress(httpx.HTTPError, ImportError),  # the latter for a SOCKS proxy in the environment
        httpx.Client(headers=api.headers, timeout=timeout, trust_env=not is_local(api.url)) as http,
        connect_sse(http, "GET", url) as stream,
    ):
        for event in stream.iter_sse():
            if event.event == EventType.VERDICT:
                verdict = orjson.loads(event.data)
                found = found if verdict.get("descendant") else [verdict]
            elif event.event in (EventType.ANSWER, EventType.ATTEMPT_ENDED):
                found = []
            if time.monotonic() > give_up:
                break
    return found
