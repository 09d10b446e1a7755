"""Phrases that the terminal commands share. Text from another program must pass `plain`."""

from datetime import UTC, datetime

import click

from stopline.durations import format_duration
from stopline.json_values import Object
from stopline.runs.advice import with_stated


def why_runs_wait(agent: Object) -> str:
    reasons = [f"It has been paused since {when(agent['paused_at'])}."] if agent["paused"] else []
    if held := agent["held"]:
        reasons.append(f"Its queue is held on {cause(held['failure']).rstrip('.')}.")
        if not agent["paused"]:  # a pause stops the probes, and moves the hold's end
            due = datetime.fromisoformat(held["next_probe"]) <= datetime.now(UTC)
            probe = "A probe is due" if due else f"The next probe is at {local_time(held['next_probe'])}"
            reasons.append(
                f"{probe}, and its runs fail if the fault lasts until {local_time(held['until'])}."
            )
    return " ".join(reasons)


def local_time(at: str) -> str:
    return f"{datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def cause(failure: Object) -> str:
    return f"{failure['label']}: {with_stated(failure['detail'], failure.get('agent_stated') or '')}"


def when(at: str) -> str:
    return f"{local_time(at)} ({age(at)} ago)"


def age(at: str) -> str:
    return format_duration(round(_seconds(at, None)))


def took(span: Object) -> str:
    return format_duration(_seconds(span["started_at"], span["ended_at"]))


def _seconds(start: str, end: str | None) -> float:
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return max(0, (until - datetime.fromisoformat(start)).total_seconds())  # two machines' clocks differ


def cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room - 1]}…"


def plain(text: str) -> str:
    """Without colour codes, line breaks or anything else that a terminal would obey."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else " " for letter in click.unstyle(text))
    return " ".join(text.split())
