"""Record what the installed agents print under each of the simulator's scenarios.

    python -m tests.agents.record [AGENT...]

Run it after changing an agent's version in tests/agents, then run the tests.
"""

import json
import os
import re
import selectors
import subprocess
import sys
import tempfile
import time

from tests.support.agents import AGENTS, FORMS, RECIPES, kill_tree, launch
from tests.support.programs import ROOT
from tests.support.recordings import EXPECTED, Recording
from tests.support.simulator import Simulator

# A recipe can change these two, with `RECORDING_SECONDS` and `RECORDED_LINES`.
PATIENCE = 8  # seconds after the first request, past which an agent counts as hanging
LINES = 200


def capture(job, requested, patience):
    """The lines that a command prints, in order, and its exit code (`None` if it had to be killed)."""
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    lines, unfinished, give_up, killed = [], dict.fromkeys(pipes, b""), None, False
    with (
        subprocess.Popen(job.argv, env=job.env, cwd=job.cwd, stdin=subprocess.DEVNULL, **pipes) as process,
        selectors.DefaultSelector() as streams,
    ):
        for name in pipes:
            streams.register(getattr(process, name), selectors.EVENT_READ, name)
        while streams.get_map():
            for key, _ in streams.select(0.2):
                if chunk := os.read(key.fd, 1 << 20):
                    *whole, unfinished[key.data] = (unfinished[key.data] + chunk).split(b"\n")
                    lines += [[key.data, f"{line.decode()}\n"] for line in whole]
                else:
                    streams.unregister(key.fileobj)
            give_up = give_up or (requested() and time.monotonic() + patience)
            if give_up and time.monotonic() > give_up and not killed and process.poll() is None:
                kill_tree(process.pid)
                killed = True
    lines += [[stream, rest.decode()] for stream, rest in unfinished.items() if rest]
    return lines, None if killed else process.returncode


def without_this_machine(text, folder, origin):
    for local, neutral in (
        (folder, "/scratch"),
        (str(ROOT), "/checkout"),
        (origin.partition("//")[2], "provider"),
    ):
        text = text.replace(local, neutral).replace(re.sub(r"\W", "-", local), neutral[1:])
    return text


def record(agent, name, simulator):
    scenario, _, form = name.partition(".")
    url, recipe = simulator.url(scenario), RECIPES[agent]
    with tempfile.TemporaryDirectory() as folder:
        partial = ["--include-partial-messages"] if form == "partial" else []
        form = form if form in FORMS[agent] else "events"
        job = launch(agent, url, folder, *partial, form=form, tools="+" in scenario)
        lines, code = capture(
            job, lambda: simulator.requests(url), getattr(recipe, "RECORDING_SECONDS", PATIENCE)
        )
    kept = [
        [stream, without_this_machine(line, folder, simulator.origin)]
        for stream, line in lines[: getattr(recipe, "RECORDED_LINES", LINES)]
        if not line.startswith("    at ")
    ]
    path = Recording(agent, name).path
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in [*kept, ["exit", code]]))
    print(f"{agent} {name}: exit {code} after {len(simulator.requests(url))} requests", flush=True)


def main(agents):
    with Simulator() as simulator:
        for agent in agents:
            for name in EXPECTED[agent]:
                record(agent, name, simulator)


if __name__ == "__main__":
    main(sys.argv[1:] or AGENTS)
