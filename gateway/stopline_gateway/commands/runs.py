"""`stopline-gateway runs`."""

import shutil
import sys

import click

from stopline_gateway.commands.client import Client
from stopline_gateway.commands.filters import filter_options
from stopline_gateway.commands.options import json_option, url_option
from stopline_gateway.commands.output import show, show_json
from stopline_gateway.commands.views import table


@click.command("runs")
@filter_options
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(min=1),
    metavar="N",
    default=20,
    show_default=True,
    help="How many to show.",
)
@json_option
@url_option
def command(url: str, as_json: bool, limit: int, **filters: object) -> None:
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
