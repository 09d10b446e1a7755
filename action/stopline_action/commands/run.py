"""`stopline run`: its flags and its help."""

import os
import sys
from typing import TextIO

import click

from stopline.jobs.options import FLAGS, FlagGroup, as_flag, read_options
from stopline_action.run import NotRunError, run


class _GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in (*FlagGroup, "Other")}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                name = parameter.name or ""
                other = FlagGroup.SERVER if name.startswith("prompt") else "Other"
                sections[FLAGS[name].group if name in FLAGS else other].append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=24)


_OPTIONS: list[click.Parameter] = [
    click.Option([as_flag(name)], metavar=flag.metavar, multiple=flag.repeated, help=flag.help)
    if flag.metavar
    else click.Option([as_flag(name)], is_flag=True, help=flag.help)
    for name, flag in FLAGS.items()
]


@click.command(
    "run", cls=_GroupedCommand, params=_OPTIONS, context_settings={"allow_interspersed_args": False}
)
@click.option("--prompt", metavar="TEXT", help="The prompt.")
@click.option(
    "--prompt-file",
    type=click.File(encoding="utf-8-sig"),
    metavar="FILE",
    help="Read the prompt from a file, or from stdin with '-'.",
)
@click.argument("argv", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def command(argv: tuple[str, ...], prompt: str | None, prompt_file: TextIO | None, **given: object) -> None:
    """Run an agent: finish its job if that can be done, end it at once if not, and show what it did.

    \b
      stopline run -- claude -p "fix the tests"
      stopline run --verify "make test" --deadline 1h -- codex exec "fix the tests"
      stopline run --opencode http://127.0.0.1:4096 --prompt "fix the tests"

    stdout carries the answer. The last line on stderr says how the run ended, and so does the exit code:

    \b
      0   succeeded            69  quota spent           77   bad key
      1   see the last line    75  worth trying later    78   no such model
      65  request rejected     124 timed out             else the agent's own
    """
    try:
        options = read_options(given, as_flag)
        if options.opencode is None and (prompt or prompt_file):
            flag = "--prompt" if prompt else "--prompt-file"
            raise ValueError(f"{flag} needs --opencode; a command's own flags go after --")
        prompt = None if options.opencode is None else _prompt(prompt, prompt_file)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    try:
        sys.exit(run(argv, options, os.environ, prompt=prompt))
    except NotRunError as error:
        raise click.UsageError(str(error)) from None


def _prompt(text: str | None, file: TextIO | None) -> str:
    if text is not None and file is not None:
        raise ValueError("give --prompt or --prompt-file, not both")
    try:
        prompt = file.read() if file else text or ""
        prompt.encode()
    except UnicodeError:
        raise ValueError("the prompt is not UTF-8 text") from None
    return prompt
