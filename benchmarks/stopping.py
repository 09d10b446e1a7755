"""How soon a doomed run ends, bare and under stopline, and what a healthy one pays."""

import json
import shutil
import tempfile
import time
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path

from benchmarks.measuring import medians, print_table, seconds
from tests.support.agents import AGENTS, launch
from tests.support.simulator import Simulator

CAP = 12  # seconds that a bare agent is given
FAULTS = [
    ("claude", "auth"),
    ("claude", "quota"),
    ("claude", "usage_limit", "--tap"),
    ("codex", "auth"),
    ("codex", "payment"),
    ("codex", "usage_limit"),
    ("gemini", "auth"),
    ("gemini", "quota"),
    ("opencode", "auth"),
    ("opencode", "usage_limit"),
    ("opencode", "truncated", "--attempts=1"),
]
ROUNDS = 7


def supervised(job, *flags):
    return job._replace(argv=["stopline", "run", *flags, "--", *job.argv])


def forget_lock(job):
    """Gemini CLI can exit with its list of projects locked, and its next run then waits 13 s or more."""
    shutil.rmtree(Path(job.env["HOME"], ".gemini/projects.json.lock"), ignore_errors=True)


def left_alone(simulator, folder):
    """Each fault's seconds and requests without stopline. These runs mostly wait, so two go at a time."""

    def one_agent(agent):
        figures = {}
        for fault in (fault for fault in FAULTS if fault[0] == agent):
            url, started = simulator.url(fault[1]), time.perf_counter()
            job = launch(agent, url, folder / agent)
            hung = job.bare(timeout=CAP).returncode is None
            forget_lock(job)
            taken = f"over {CAP}" if hung else time.perf_counter() - started
            figures[fault] = taken, len(simulator.requests(url))
        return figures

    with ThreadPoolExecutor(2) as pool:
        return ChainMap(*pool.map(one_agent, reversed(AGENTS)))


def doomed(simulator, folder, bare, agent, scenario, *flags):
    url, result = simulator.url(scenario), folder / "result.json"
    job = supervised(launch(agent, url, folder / agent), "--result", str(result), *flags)
    taken = seconds(job.bare)
    forget_lock(job)
    requests, record = simulator.requests(url), json.loads(result.read_text())
    # The last request that was answered before the run ended holds the evidence.
    ended = datetime.fromisoformat(record["ended_at"]).timestamp()
    evidence = max(request["at"] for request in requests if request["at"] < ended)
    fault = " ".join([scenario, *flags])
    return (
        agent,
        fault,
        *bare,
        taken,
        len(requests),
        result.stat().st_mtime - evidence,
        record["failure"]["label"],
    )


def standing_in(job):
    return job._replace(argv=["stopline-claude", *job.argv[1:]])


def healthy(simulator, folder, agent, under_stopline=supervised):
    def answer(job):
        assert job.bare().stdout == "The answer is 42.\n"
        forget_lock(job)

    job = launch(agent, simulator.url("ok"), folder / agent)
    ways = {"bare": job, "stopline": under_stopline(job)}
    taken = medians({way: partial(seconds, partial(answer, ways[way])) for way in ways}, ROUNDS)
    return (
        agent if under_stopline is supervised else ways["stopline"].argv[0],
        taken["bare"],
        taken["stopline"],
        round((taken["stopline"] - taken["bare"]) * 1000),
        taken["stopline"] / taken["bare"],
    )


def main() -> None:
    with Simulator() as simulator, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_table(
            "A healthy run (goal: at most 5% or 150 ms slower)",
            ["Agent", "Bare, s", "stopline, s", "Added, ms", "Ratio"],
            [
                *(healthy(simulator, folder, agent) for agent in AGENTS),
                healthy(simulator, folder, "claude", standing_in),
            ],
        )
        bare = left_alone(simulator, folder)
        print_table(
            "Time to stop, one run each (goal: at most 1 s from the evidence to the record)",
            [
                "Agent",
                "Fault",
                "Bare, s",
                "Requests",
                "stopline, s",
                "Requests",
                "From the evidence, s",
                "Label",
            ],
            (doomed(simulator, folder, bare[fault], *fault) for fault in FAULTS),
        )


if __name__ == "__main__":
    main()
