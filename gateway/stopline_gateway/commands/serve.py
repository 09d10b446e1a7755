"""`stopline-gateway serve`."""

import os
import threading
from functools import partial
from pathlib import Path

import click

from stopline_gateway.commands.options import config_option, database_option
from stopline_gateway.config import defaults

_EXIT_SECONDS = 1


@click.command("serve")
@config_option
@click.option("--host", metavar="ADDRESS", help=f"The address to listen on.  [default: {defaults.HOST}]")
@click.option(
    "--port", type=click.IntRange(0, 65535), help=f"0 picks a free one.  [default: {defaults.PORT}]"
)
@database_option
def command(config_file: Path | None, host: str | None, port: int | None, database: str | None) -> None:
    """Serve the API, the relay and the dashboard.

    Callers need the token in STOPLINE_TOKEN. If it is not set, the gateway makes one, keeps it in a
    private file and prints a link that signs you in. SIGTERM or Ctrl-C lets runs and streams finish
    first; a second one cuts that wait short. Without a terminal, SIGHUP reloads the config.
    """
    import uvloop

    from stopline_gateway.config.file import load_config
    from stopline_gateway.errors import StartupError

    try:
        read_config = partial(load_config, config_file, host=host, port=port, database=database)
        config = read_config()
        from stopline_gateway.server import serve  # after the config, so that a typo is reported at once

        uvloop.run(serve(config, read_config, dict(os.environ)))
    except StartupError as error:
        raise click.ClickException(str(error)) from None
    # Python waits for its threads at exit, and one may be in a call to a database that hangs.
    exit_anyway = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    exit_anyway.daemon = True
    exit_anyway.start()
