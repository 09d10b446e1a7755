"""`stopline-gateway cancel`."""

import click

from stopline.runs.record import State
from stopline_gateway.commands.client import Client
from stopline_gateway.commands.options import json_option, url_option
from stopline_gateway.commands.output import show, show_json
from stopline_gateway.commands.views import title


@click.command("cancel")
@click.argument("run")
@json_option
@url_option
def command(run: str, as_json: bool, url: str) -> None:
    """Cancel a run, and wait for its agent to stop.

    RUN is an id, or six or more characters of one.
    """
    client = Client(url)
    record = client.cancel(client.run(run)["id"])
    if as_json:
        show_json(record)
    elif record["state"] == State.CANCELLED:
        show([title(record) + (". Its work may be partly done." if record["tools_ran"] else "")])
    elif record["ended_at"]:
        show([f"Nothing to cancel: {title(record)}"])
    else:
        show([f"{title(record)}. The cancel is recorded, and the agent is still being stopped."])
