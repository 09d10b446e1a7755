"""`stopline-gateway agents`, `pause`, `unpause` and `reload`."""

import click

from stopline.jobs.log_lines import counted
from stopline.json_values import Object
from stopline_gateway.commands.client import Client
from stopline_gateway.commands.options import json_option, url_option
from stopline_gateway.commands.output import show, show_json
from stopline_gateway.commands.wording import plain, why_runs_wait

_RELOADED = ("agent", "caller", "upstream")


@click.command("agents")
@json_option
@url_option
def agents(as_json: bool, url: str) -> None:
    """List the agents, and say why any is held or paused."""
    found = Client(url).agents()
    if as_json:
        show_json({"agents": found})
    else:
        show(map(_line, found) if found else ["The config has no agents."])


@click.command("pause")
@click.argument("agent")
@json_option
@url_option
def pause(agent: str, as_json: bool, url: str) -> None:
    """Pause an agent. Its running jobs finish, and new ones are queued."""
    _show(Client(url).change_agent(agent, "pause"), as_json)


@click.command("unpause")
@click.argument("agent")
@json_option
@url_option
def unpause(agent: str, as_json: bool, url: str) -> None:
    """Let a paused agent start runs again."""
    _show(Client(url).change_agent(agent, "unpause"), as_json)


@click.command("reload")
@json_option
@url_option
def reload(as_json: bool, url: str) -> None:
    """Have every replica read its config and key files again. If they are bad, the old ones stay."""
    now = Client(url).reload()
    if as_json:
        show_json(now)
    else:
        show([f"Reloaded: {', '.join(counted(len(now[f'{kind}s']), kind) for kind in _RELOADED)}."])


def _show(agent: Object, as_json: bool) -> None:
    if as_json:
        show_json(agent)
    else:
        show([_line(agent)])


def _line(agent: Object) -> str:
    trouble = f"It is not ready: {agent['detail']}" if agent["detail"] else ""
    counts = f"{agent['running']:,} running, {agent['queued']:,} queued."
    return plain(f"{agent['name']}: {counts} {why_runs_wait(agent)} {trouble}")
