"""Each scene through both surfaces, as a table."""

import json
import textwrap
from datetime import datetime
from typing import Any

import click

from demo.stage import HELD, RESCUED, SCENES, STEPS, SURFACES, TOKEN, Scene, Stage, model
from stopline.durations import format_duration
from tests.support.action import Action
from tests.support.jobs import step_runs
from tests.support.opencode_real import PASSWORD
from tests.support.programs import eventually

PROMPT = "What is the answer?"
_ROW = "{:<36}{:<9}{:<25}{:>8}{:>8}{:>6}"


def start_action(stage: Stage, scene: Scene, prompt: str = PROMPT) -> Action:
    """`stopline run`, as a CI job would call it. It reports to the gateway, so the dashboard lists it."""
    return Action(
        *("--opencode", stage.opencode.url, "--model", model(scene, "action"), "--prompt", prompt),
        *("--inactivity", scene.inactivity, "--report-to", stage.gateway.url),
        env={"OPENCODE_SERVER_PASSWORD": PASSWORD, "STOPLINE_REPORT_TOKEN": TOKEN},
    )


def tour(stage: Stage) -> bool:
    """Print what each surface decides, and return whether all of it was right."""
    stage.gateway.run(SCENES[0].agent, PROMPT)  # OpenCode's first answer takes seconds; later ones do not
    click.secho(
        "\n" + _ROW.format("The provider", "Surface", "Result", "Attempts", "Took", "Exit"), bold=True
    )
    all_right = True
    for scene in SCENES:
        running = start_action(stage, scene)
        by_gateway = stage.gateway.run(scene.agent, PROMPT)
        action = running.finish()
        if action.record is None:
            raise click.ClickException(f"stopline run exited {action.code}: {action.stderr}")
        records = (action.record, by_gateway)
        for story, surface, record, code in zip(
            (scene.story, ""), SURFACES, records, (action.code, ""), strict=True
        ):
            result = record["failure"]["label"] if record["failure"] else record["state"]
            click.echo(
                _ROW.format(story, surface, result, len(record["attempts"]), _took(record), code).rstrip()
            )
            if result != scene.expected:
                all_right = False
                click.secho(f"  expected {scene.expected}: {json.dumps(record['failure'])}", fg="red")
        if failure := by_gateway["failure"]:
            click.secho("  ↳ " + textwrap.shorten(failure["detail"], 88, placeholder="…"), dim=True)
        elif scene is RESCUED:
            all_right &= _tell_of_rescue(stage, by_gateway)
    _show_held_job(stage)
    return all_right


def _tell_of_rescue(stage: Stage, record: dict[str, Any]) -> bool:
    """Whether each tool ran once on each surface, by the log that the tools themselves write."""
    once = step_runs(stage.opencode.directory) == dict.fromkeys(range(1, STEPS + 1), len(SURFACES))
    calls = (
        f"{record['tool_counts']['total']} tool calls, {'each made once' if once else 'NOT each made once'}"
    )
    click.secho(f"  ↳ The key had worked before, so stopline resumed the session: {calls}", dim=True)
    return once


def _show_held_job(stage: Stage) -> None:
    """The tour has spent this agent's plan, so its next job waits instead of failing."""
    held = eventually(lambda: stage.gateway.agent(HELD.agent)["held"])
    job = stage.gateway.submit(HELD.agent, "Finish this when the plan resets")
    until = datetime.fromisoformat(held["until"]).astimezone()
    click.echo(
        f"\nOne more job for the spent plan is {job['state']}, not failed: "
        f"the gateway holds it until the plan resets, at {until:%H:%M}."
    )


def _took(record: dict[str, Any]) -> str:
    started, ended = (datetime.fromisoformat(record[name]) for name in ("started_at", "ended_at"))
    return format_duration(round((ended - started).total_seconds(), 2))
