"""The `stopline` command line."""

from functools import cache
from importlib import import_module

import click

from stopline.version import __version__
from stopline_action.collector import collect_rarely

# The summaries stand here so that `--help` loads no subcommand.
_COMMANDS = {
    "run": "Run an agent, and get its job through provider failures.",
    "classify": "Give the verdict on one error payload, as JSON.",
    "explain": "Say what went wrong in a saved agent log.",
    "simulate": "Serve a model provider that fails on request.",
}
_with_version = click.version_option(__version__, prog_name="stopline")


@cache
def _load(name: str) -> click.Command:
    collect_rarely()
    command: click.Command = import_module(f"stopline_action.commands.{name}").command
    return _with_version(command)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@_with_version
def main() -> None:
    """Finish a coding agent's job if that can be done, end it at once if not, and show what was done.

    \b
    Put it before the command that you already have:
      stopline run -- claude -p "fix the tests"
    """
