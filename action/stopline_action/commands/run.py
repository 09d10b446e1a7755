"""`stopline run`: its flags, and the agent that they name."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TextIO, TypeVar

import click

from stopline.durations import parse_duration
from stopline.runs.limits import Limits
from stopline_action.result_file import ResultFile
from stopline_action.run import run
from stopline_action.subjects import REPORT_TOKEN, command_subject, server_subject

T = TypeVar("T")


def _checked(parse: Callable[[str], T]) -> Callable[[click.Context, click.Parameter, str | None], T | None]:
    def callback(context: click.Context, parameter: click.Parameter, value: str | None) -> T | None:
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _gateway_url(url: str) -> str:
    from stopline.gateway_api import gateway_url

    return gateway_url(url)


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "--attempts",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Most attempts at the job.  [default: 3; 1 for a text command]",
)
@click.option(
    "--inactivity",
    metavar="TIME",
    callback=_checked(parse_duration),
    help="Give up after this long without progress, or 'none'.  [default: 15m; 60m for an agent that reports "
    "only whole messages; none for a text command]",
)
@click.option(
    "--deadline",
    metavar="TIME",
    callback=_checked(parse_duration),
    help="Give up after this long in all, such as 90s or 1h30m.  [default: none]",
)
@click.option("--result", metavar="FILE", type=click.Path(path_type=Path), help="Write the record, as JSON.")
@click.option("--tap", is_flag=True, help="Also watch the command's provider traffic, through a relay.")
@click.option(
    "--report-to",
    metavar="URL",
    callback=_checked(_gateway_url),
    help=f"Send the record to a gateway, with the token in {REPORT_TOKEN}.",
)
@click.option(
    "--agent",
    metavar="NAME",
    help="The agent behind a wrapper script (claude, codex, gemini, opencode), or 'text' for none. "
    "With --opencode: one of that server's agents.",
)
@click.option(
    "--directory",
    metavar="PATH",
    help="Where the agent works.  [default: here; with --opencode, the server's own directory]",
)
@click.option("--opencode", metavar="URL", help="Prompt a running OpenCode server instead of a command.")
@click.option("--model", metavar="PROVIDER/MODEL", help="With --opencode: the model.")
@click.option("--prompt", metavar="TEXT", help="With --opencode: the prompt.")
@click.option(
    "--prompt-file",
    type=click.File(encoding="utf-8-sig"),
    metavar="FILE",
    help="With --opencode: read the prompt from a file, or from stdin with '-'.",
)
@click.option(
    "--restart-on-overflow",
    is_flag=True,
    help="With --opencode: if compaction fails after a context overflow, start once more, afresh.",
)
@click.argument("argv", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def command(
    *,
    attempts: int | None,
    inactivity: float | None,
    deadline: float | None,
    result: Path | None,
    tap: bool,
    report_to: str | None,
    agent: str | None,
    directory: str | None,
    opencode: str | None,
    model: str | None,
    prompt: str | None,
    prompt_file: TextIO | None,
    restart_on_overflow: bool,
    argv: tuple[str, ...],
) -> None:
    """Run an agent, stop it if it is doomed, retry it if it can recover, and say why.

    \b
      stopline run -- claude -p "fix the tests"
      stopline run --deadline 1h --result run.json -- codex exec "fix the tests"
      stopline run --opencode http://127.0.0.1:4096 --model openai/gpt-5 --prompt "fix the tests"

    stdout carries the answer. The last line on stderr says how the run ended, and so does the exit code:

    \b
      0   succeeded            69  quota spent           77   bad key
      1   unknown cause        75  worth trying later    78   no such model
      65  request rejected     124 timed out             else the agent's own
    """
    try:
        if opencode is not None:
            _refuse({"a command": argv, "--tap": tap}, "cannot be used with --opencode")
            subject = server_subject(opencode, model, _prompt(prompt, prompt_file), agent, directory)
        elif argv:
            for_a_server = {
                "--model": model,
                "--prompt": prompt,
                "--prompt-file": prompt_file,
                "--restart-on-overflow": restart_on_overflow,
            }
            _refuse(for_a_server, "needs --opencode; a command's own flags go after --")
            subject = command_subject(argv, agent, directory, tap, retried=(attempts or 1) > 1)
        else:
            raise ValueError("name a command after --, or a server with --opencode URL")
        result_file = ResultFile(result) if result else None
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    limits = Limits(attempts, inactivity, deadline, restart_on_overflow)
    sys.exit(run(subject, limits, result_file, report_to, os.environ))


def _refuse(given: Mapping[str, object], reason: str) -> None:
    if misplaced := next((name for name, value in given.items() if value), None):
        raise ValueError(f"{misplaced} {reason}")


def _prompt(text: str | None, file: TextIO | None) -> str:
    if text is not None and file is not None:
        raise ValueError("give --prompt or --prompt-file, not both")
    try:
        prompt = file.read() if file else text or ""
        prompt.encode()
    except UnicodeError:
        raise ValueError("the prompt is not UTF-8 text") from None
    if not prompt.strip():
        raise ValueError("--opencode needs a prompt: give --prompt TEXT or --prompt-file FILE")
    return prompt
