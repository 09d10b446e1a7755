"""The options that `serve` and `check` share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="STOPLINE_CONFIG",
    show_envvar=True,
    help="A TOML file of agents, upstreams and limits. Without one there are no agents.",
)
database_option = click.option(
    "--database",
    metavar="URL",
    envvar="STOPLINE_DATABASE",
    show_envvar=True,
    help="sqlite:///PATH or postgresql://USER@HOST/NAME. By default, a file in ~/.local/state/stopline.",
)
