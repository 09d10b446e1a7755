"""`stopline explain`."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import IO

import click
import orjson

from stopline.agents.catalog import AGENTS, TEXT
from stopline.durations import format_duration
from stopline.explain.replay import Explanation, explain
from stopline.redaction import Redactor
from stopline.runs.advice import advice, describe
from stopline.runs.record import Decision
from stopline_action import github

_AFTERWARDS = {
    Decision.RETRY: "tried again",
    Decision.RESUME: "resumed the session, so that no tool ran twice",
}


@click.command("explain")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--agent",
    type=click.Choice([*AGENTS, TEXT], case_sensitive=False),
    help="Whose log it is, if its lines don't show that.",
)
@click.option(
    "--exit-code", type=click.IntRange(0, 255), metavar="N", help="How the agent exited, if you know."
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def command(file: IO[bytes], agent: str | None, exit_code: int | None, as_json: bool) -> None:
    """Say what went wrong in a saved log, and where stopline would have stopped.

    FILE (- for stdin) is the output of Claude Code, Codex, Gemini CLI or `opencode run` in any of
    their formats, a CI job's log that holds one, or a capture of an OpenCode server's events.
    """
    try:
        found = _redacted(explain(file, agent, exit_code))
    except (ValueError, OSError) as error:
        raise click.UsageError(f"cannot explain this file: {error}") from error
    job = github.job(os.environ)
    with job.guard() if job else nullcontext():  # the findings quote the log
        if as_json:
            next_step = found.failure and advice(found.failure, found.tools_ran)
            click.echo(orjson.dumps({**found._asdict(), "advice": next_step}, option=orjson.OPT_INDENT_2))
        else:
            click.echo("\n".join(_sentences(found)))


def _redacted(found: Explanation) -> Explanation:
    if not (failure := found.failure):
        return found
    redactor = Redactor.from_environment(os.environ)
    stated = failure.agent_stated and redactor.stated(failure.agent_stated)
    return found._replace(
        failure=replace(failure, detail=redactor.detail(failure.detail), agent_stated=stated)
    )


def _sentences(found: Explanation) -> Iterator[str]:
    who = "the command" if found.agent == TEXT else found.agent
    if found.failure:
        yield f"{who} {'was failing' if found.recovered else 'failed'}: {describe(found.failure)}"
        yield _what_stopline_does(found)
        yield advice(found.failure, found.tools_ran)
    elif found.decision:
        got_over = f", after getting over {found.reports} provider failure(s)" if found.reports else ""
        yield f"{who} succeeded{got_over}. stopline would not have stopped it."
    else:
        yield "The log holds no agent's events and no agent's own error line, so it shows no failure."
        yield "If the command did fail, give its --exit-code. For one error, use `stopline classify`."


def _what_stopline_does(found: Explanation) -> str:
    afterwards = _AFTERWARDS.get(found.decision or Decision.STOP, "made no further attempt")
    if found.stop_line:
        sentence = f"stopline would have stopped it at line {found.stop_line:,} of {found.lines:,}"
        if (found.seconds_after_stop or 0) >= 1:
            sentence += f", {format_duration(found.seconds_after_stop or 0)} before the log ends"
        return f"{sentence}, and {afterwards}." + " Left alone, the agent did finish." * found.recovered
    if found.decision:
        return f"stopline would have let it end, at line {found.lines:,}, and {afterwards}."
    if found.inactivity:
        return f"stopline would have stopped it after {format_duration(found.inactivity)} without progress."
    return "This output does not show progress, so only --inactivity or --deadline would have stopped it."
