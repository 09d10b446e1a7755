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
    click.option("--state", type=_one_of(*State, "active"), help="Active is queued or running."),
    click.option(
        "--label", type=_one_of(*Label), metavar="LABEL", help="Why it failed, such as provider-auth."
    ),
    click.option("--agent", metavar="NAME", help="The agent's name."),
    click.option("--surface", type=_one_of(*Surface), help="CI runs come from the action."),
    click.option("--search", "q", metavar="TEXT", help="Text in its names, prompt, failures or answer."),
    click.option(
        "--since",
        metavar="WHEN",
        callback=_time,
        help="Created since an age (2h) or a time (2027-01-31T14:00).",
    ),
    click.option("--until", metavar="WHEN", callback=_time, help="Created before then."),
    click.option("--ended-since", metavar="WHEN", callback=_time, help="Ended since then."),
    click.option("--ended-until", metavar="WHEN", callback=_time, help="Ended before then."),
    click.option("--caller", metavar="NAME", help="The caller that started it."),
    click.option("--repository", metavar="NAME", help="The repository of a CI run."),
    click.option("--parent", metavar="ID", help="The run that it resumes, follows up or repeats."),
    click.option("--metadata", metavar="KEY=VALUE", multiple=True, help="May be given several times."),
    click.option("--rescued", is_flag=True, help="It succeeded after more than one attempt."),
]


def filter_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
