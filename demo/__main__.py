"""`python -m demo`."""

import math
import shutil
import signal
import sys
from types import FrameType

import click

from demo.stage import TOKEN, Stage, open_stage
from demo.tour import tour
from demo.traffic import keep_busy
from stopline.durations import format_duration, parse_duration
from tests.support.programs import PATH

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_UNATTENDED_SECONDS = 120  # long enough for a script to use the link, yet it never hangs one


@click.command()
@click.option("--once", is_flag=True, envvar="DEMO_ONCE", show_envvar=True, help="Exit after the table.")
@click.option(
    "--stay",
    type=parse_duration,
    metavar="TIME",
    envvar="DEMO_STAY",
    show_envvar=True,
    help="How long to keep the dashboard up; 'none' sets no limit.  [default: none on a terminal, else 2m]",
)
def main(once: bool, stay: float | None) -> None:
    """Run real OpenCode against a provider that fails, through the action and the gateway."""
    if not shutil.which("opencode", path=PATH):
        raise click.ClickException("OpenCode is not installed. `make demo` installs it, then runs this.")
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    click.echo("Starting a simulated provider, OpenCode and the gateway. No API key is needed.")
    with open_stage() as stage:
        if not tour(stage):
            raise click.ClickException("a run did not end as it should have.")
        if not once:
            _show_dashboard(stage, stay)
    click.echo("\nThe demo is over, and everything that it started has stopped.")


def _show_dashboard(stage: Stage, stay: float | None) -> None:
    try:
        click.echo("\nRuns and relay requests now keep coming. Watch them on the dashboard:\n")
        click.secho(f"    {stage.gateway.url}/?token={TOKEN}\n", bold=True)
        if stay is None and not sys.stdout.isatty():
            stay = _UNATTENDED_SECONDS
            click.echo(
                "This is not a terminal. DEMO_STAY=none keeps the demo up; DEMO_ONCE=1 skips this part."
            )
        stay = stay or math.inf
        click.echo(
            "Ctrl-C stops it." if math.isinf(stay) else f"It stops in {format_duration(stay)}, or at Ctrl-C."
        )
        keep_busy(stage, stay)
    except KeyboardInterrupt:
        pass  # from here on, that is how the demo is meant to end


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    for number in _STOP_SIGNALS:  # a second Ctrl-C must not cut the clean-up short
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    main()
