"""How many jobs each real agent finishes through a provider's fault, alone and under stopline."""

import sys
from fnmatch import fnmatch
from pathlib import Path

import click

from benchmarks.jobs import cases
from benchmarks.jobs.report import outcome, print_report
from benchmarks.jobs.running import Job, run_all
from tests.support.agents import AGENTS
from tests.support.simulator import Simulator


@click.command()
@click.option("--agent", "agents", multiple=True, type=click.Choice(AGENTS), help="Repeatable. Default: all.")
@click.option("--case", "patterns", multiple=True, help="A name or a glob; '*' is every case. Repeatable.")
@click.option(
    "--payloads",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Play each payload of this JSONL file in mid-job, in place of the built-in cases.",
)
@click.option("--only", type=click.Choice(["alone", "stopline"]), help="Run the jobs in one way only.")
@click.option(
    "--at-once", type=click.IntRange(1), default=16, show_default=True, help="The most jobs at a time."
)
@click.option(
    "--cap", type=float, default=120, show_default=True, help="Seconds after which a job is unfinished."
)
@click.option("--list", "only_list", is_flag=True, help="List the chosen cases, and run nothing.")
def main(
    agents: tuple[str, ...],
    patterns: tuple[str, ...],
    payloads: Path | None,
    only: str | None,
    at_once: int,
    cap: float,
    only_list: bool,
) -> None:
    """Give each agent a job of four tool calls and an answer, with a fault in the middle.

    A job is finished if it exits 0, prints the answer and ran every step's tool.
    """
    try:
        known = list(cases.from_payloads(payloads)) if payloads else cases.ALL if patterns else cases.DEFAULT
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    chosen = [case for case in known if any(fnmatch(case.name, pattern) for pattern in patterns or ["*"])]
    if not chosen:
        raise click.UsageError("no case has such a name. To see them all, use --case '*' --list.")
    if only_list:
        print("\n".join(f"{case.name:<26}{case.faults} {' '.join(case.flags)}" for case in chosen))
        return
    names = list(dict.fromkeys(agents or AGENTS))
    ways = [only == "stopline"] if only else [False, True]
    jobs = [Job(agent, case, way) for case in chosen for agent in names for way in ways]
    results = []
    with Simulator() as simulator:
        for result in run_all(jobs, simulator, at_once, cap):
            results.append(result)
            agent, case, supervised = result.job
            way = "stopline" if supervised else "alone"
            print(f"{len(results)}/{len(jobs)} {agent} {case.name} {way}: {outcome(result)}", file=sys.stderr)
    print_report(results, names, [case.name for case in chosen])
