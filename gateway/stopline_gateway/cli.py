"""The `stopline-gateway` command line. Each subcommand imports what is heavy only when it runs."""

import click

from stopline.version import __version__
from stopline_gateway.access.own_process import hide_from_same_user
from stopline_gateway.commands import agents, cancel, check, resume, runs, serve, why

_COMMANDS = [
    *(module.command for module in (serve, check, runs, why, cancel)),
    *(resume.resume, resume.rerun, agents.agents, agents.pause, agents.unpause, agents.reload),
]
_with_version = click.version_option(__version__, prog_name="stopline-gateway")


@click.group(
    commands=list(map(_with_version, _COMMANDS)),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@_with_version
def main() -> None:
    """Run coding agents behind an API, relay provider streams, and keep a journal of what failed and why.

    \b
    Start a gateway, then open the link that it prints:
      stopline-gateway serve --config stopline.toml
    """
    hide_from_same_user()  # a client's environment holds a token too
