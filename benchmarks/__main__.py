"""`python -m benchmarks [NAME...]` prints each benchmark's tables, in Markdown."""

import os
import platform
import subprocess
import sys

import click
import psutil

NAMES = (
    "jobs",
    "served",
    "relay",
    "neighbours",
    "stopping",
    "opencode",
    "rule",
    "action",
    "long_jobs",
    "gateway",
    "gateway_scale",
    "dashboard",
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them. Keep the machine otherwise idle."""
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, {system}", flush=True)
    failed = []
    for name in names or NAMES:
        print(f"\n## {name}\n", flush=True)
        # A process each, so that none inherits another's imports, threads or heap.
        if subprocess.call([sys.executable, "-c", f"from benchmarks.{name} import main; main()"]):
            failed.append(name)
    if failed:
        raise click.ClickException(f"did not finish: {', '.join(failed)}")


main()
