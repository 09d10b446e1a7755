"""`stopline simulate`: a provider that fails on request."""

import asyncio
import os
import signal

import click
import uvloop


@click.command("simulate")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8900,
    show_default=True,
    help="The port on 127.0.0.1; 0 takes a free one.",
)
@click.option("--show-keys", is_flag=True, help="Leave API keys unmasked in /log/TAG.")
@click.option("--list", "list_only", is_flag=True, help="List the scenarios and exit.")
def command(port: int, show_keys: bool, list_only: bool) -> None:
    """Serve a model provider that fails on request.

    Give an agent or SDK http://127.0.0.1:PORT/s/SCENARIO/TAG as its base URL. SCENARIO is, for example,
    ok, auth, usage_limit, truncated or overloaded-x2. TAG is any word; /log/TAG lists its requests.
    """
    if list_only:
        from stopline.simulator.scenarios import listing

        click.echo(listing(), nl=False)
        return
    try:
        uvloop.run(_serve(port, show_keys))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise click.ClickException(
            f"cannot listen on port {port}: {cause}. Choose another with --port."
        ) from None


async def _serve(port: int, show_keys: bool) -> None:
    from stopline.simulator import serving

    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with serving(port, show_keys=show_keys) as origin:
        click.echo(f"Simulating a provider at {origin}/s/SCENARIO/TAG; {origin}/ lists the scenarios.")
        await stopped.wait()
