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
from stopline.jobs.log_lines import counted, fitted, inert
from stopline.redaction import Redactor
from stopline.runs.advice import advice, describe, one_line
from stopline.runs.record import Decision
from stopline.runs.redacting import redacted
from stopline_action import github

_CALLS_SHOWN = 10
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

    FILE (- for stdin) is the output of Claude Code, Codex, Gemini CLI, Qwen Code or `opencode run` in any of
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
            click.echo("\n".join([*_sentences(found), *_work_done(found)]))


def _redacted(found: Explanation) -> Explanation:
    redactor = Redactor.from_environment(os.environ)
    calls = [replace(call, input=one_line(call.input)) for call in redacted(found.tool_calls, redactor)]
    return found._replace(failure=redacted(found.failure, redactor), tool_calls=calls)


def _sentences(found: Explanation) -> Iterator[str]:
    who = "the command" if found.agent == TEXT else found.agent
    if found.runs > 1:
        which = "the first that failed" if found.failure else "the last, and none failed"
        yield f"The log holds {found.runs:,} runs. The one from line {found.first_line:,} is {which}."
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
    if found.unread_lines:
        more = f" (and {found.unread_lines - 1:,} more)" * (found.unread_lines > 1)
        yield (
            f"This may be wrong: line {found.first_unread_line:,}{more} begins like an event, but is not "
            "valid JSON. It may have been cut, wrapped or masked."
        )


def _work_done(found: Explanation) -> Iterator[str]:
    counts, usage = found.tool_counts, found.usage
    if counts.total:
        shown = found.tool_calls[-_CALLS_SHOWN:]
        refused = f" ({counts.refused:,} refused)" * bool(counts.refused)
        only_last = f". The last {len(shown)}" * (counts.total > len(shown))
        yield f"It made {counted(counts.total, 'tool call')}{refused}{only_last}:"
        for call in shown:
            title = fitted(one_line(f"{call.name}: {call.input}" if call.input else call.name), 160)
            yield inert(
                f"  line {call.line:<7,} {call.state:<11} {'(subagent) ' * bool(call.descendant)}{title}"
            )
    if usage.tokens:
        cost = f", which cost ${usage.cost_usd:.4f} by its own count" if usage.cost_usd else ""
        read, written = usage.input_tokens or 0, usage.output_tokens or 0
        yield f"It used {read:,} input and {written:,} output tokens{cost}."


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
