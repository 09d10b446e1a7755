"""`stopline-gateway check`."""

import os
from pathlib import Path

import click

from stopline_gateway.commands.options import config_option, database_option
from stopline_gateway.commands.output import show


@click.command("check")
@config_option
@database_option
@click.option("--probe", is_flag=True, help="Also ask each upstream for one token, with each of its keys.")
def command(config_file: Path | None, database: str | None, probe: bool) -> None:
    """Check a config, and try its agents and database.

    It changes nothing, so it is safe beside a running gateway, and without --probe it sends no prompt. The
    exit code is 1 if anything is wrong.
    """
    import asyncio

    from stopline_gateway.config.file import load_config
    from stopline_gateway.errors import StartupError

    try:
        config = load_config(config_file, database=database)
        from stopline_gateway.commands.checkup import check_up

        findings = asyncio.run(check_up(config, dict(os.environ), probe=probe))
    except StartupError as error:
        raise click.ClickException(str(error)) from None
    for finding in findings:
        mark = click.style("ok    ", fg="green") if finding.sound else click.style("FAILED", fg="red")
        show([f"{mark}  {finding.subject}: {finding.detail}"])
    if not all(finding.sound for finding in findings):
        raise SystemExit(1)
