"""The options that choose runs, which `runs` and `resume` share."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import click

from stopline.durations import parse_duration
from stopline.runs.record import State, Surface
from stopline.verdict import Label

F = TypeVar("F", bound=Callable[..., None])


def _time(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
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


_OPTIONS = [
    click.option(
        "--state",
        type=_one_of(*State, "active"),
        help="Only runs in this state; 'active' means queued or running.",
    ),
    click.option(
        "--label",
        type=_one_of(*Label),
        metavar="LABEL",
        help="Only runs that failed with this label, such as provider-auth.",
    ),
    click.option("--agent", metavar="NAME", help="Only this agent's runs."),
    click.option(
        "--surface",
        type=_one_of(*Surface),
        help="Only runs that CI jobs reported (action), or the gateway's own.",
    ),
    click.option(
        "--search",
        "q",
        metavar="TEXT",
        help="Only runs that hold this text, as in their prompt, failures or answer.",
    ),
    click.option(
        "--since",
        metavar="WHEN",
        callback=_time,
        help="Only runs created since WHEN: an age (2h) or a time (2027-01-31T14:00).",
    ),
    click.option("--until", metavar="WHEN", callback=_time, help="Only runs created before WHEN."),
    click.option("--ended-since", metavar="WHEN", callback=_time, help="Only runs that ended since WHEN."),
    click.option("--ended-until", metavar="WHEN", callback=_time, help="Only runs that ended before WHEN."),
    click.option("--caller", metavar="NAME", help="Only runs that this caller started."),
    click.option("--repository", metavar="NAME", help="Only this repository's CI runs."),
    click.option("--parent", metavar="ID", help="Only runs that resume, follow up or repeat this run."),
    click.option(
        "--metadata", metavar="KEY=VALUE", multiple=True, help="Only runs with this entry. Repeatable."
    ),
    click.option("--rescued", is_flag=True, help="Only runs that succeeded after more than one attempt."),
]


def filter_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
