"""`stopline-gateway runs`."""

import shutil
import sys
from datetime import UTC, datetime, timedelta

import click

from stopline.durations import parse_duration
from stopline.runs.record import State, Surface
from stopline.verdict import Label
from stopline_gateway.commands.client import Client
from stopline_gateway.commands.options import json_option, url_option
from stopline_gateway.commands.output import show, show_json
from stopline_gateway.commands.views import table


def _moment(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        if "-" in text:
            return datetime.fromisoformat(text.strip().upper()).astimezone(UTC).isoformat()
        return (datetime.now(UTC) - timedelta(seconds=parse_duration(text))).isoformat()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is neither an age like 2h nor a time like 2027-01-31T14:00"
        ) from None


def _one_of(*values: str) -> click.Choice[str]:
    return click.Choice([str(value) for value in values], case_sensitive=False)


@click.command("runs")
@click.option("--state", type=_one_of(*State, "active"), help="Active is queued or running.")
@click.option("--label", type=_one_of(*Label), metavar="LABEL", help="Why it failed, such as provider-auth.")
@click.option("--agent", metavar="NAME", help="The agent's name.")
@click.option("--surface", type=_one_of(*Surface), help="CI runs come from the action.")
@click.option("--search", "q", metavar="TEXT", help="Part of the id, agent, repository, prompt or detail.")
@click.option("--since", metavar="WHEN", callback=_moment, help="An age (2h) or a time (2027-01-31T14:00).")
@click.option("--until", metavar="WHEN", callback=_moment, help="Likewise.")
@click.option("--limit", "-n", type=click.IntRange(min=1), metavar="N", default=20, show_default=True)
@json_option
@url_option
def command(url: str, as_json: bool, limit: int, **filters: str | None) -> None:
    """List runs, newest first."""
    page = Client(url).runs(filters, limit)
    if as_json:
        show_json(page)
    elif not page["runs"]:
        click.echo("No run fits these filters." if any(filters.values()) else "No runs yet.", err=True)
    else:
        show(table(page["runs"], shutil.get_terminal_size().columns if sys.stdout.isatty() else None))
        if page["next"]:
            click.echo(f"These are the newest {limit}; --limit shows more.", err=True)
