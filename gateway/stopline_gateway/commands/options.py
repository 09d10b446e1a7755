"""The options that several subcommands share."""

from pathlib import Path

import click

from stopline.gateway_api import gateway_url
from stopline_gateway.config import defaults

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


def _checked_url(_context: click.Context, _option: click.Parameter, url: str) -> str:
    try:
        return gateway_url(url)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


url_option = click.option(
    "--url",
    metavar="URL",
    envvar="STOPLINE_URL",
    default=f"http://{defaults.HOST}:{defaults.PORT}",
    callback=_checked_url,
    show_default=True,
    show_envvar=True,
    help="The gateway. Its token comes from STOPLINE_TOKEN, STOPLINE_READ_TOKEN or the local token file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
