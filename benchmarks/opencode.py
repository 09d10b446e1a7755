"""Where the time goes that stopline adds to `opencode run`: its own share, and that of OpenCode's server."""

import resource
import subprocess
import tempfile
import time
from functools import partial

from benchmarks.measuring import medians, print_table
from tests.support.agents import launch
from tests.support.programs import free_port
from tests.support.simulator import Simulator

ROUNDS = 9


def attached(job):
    """What stopline starts, with no stopline: a server, and the command loading beside it."""
    port, env = free_port(), job.env | {"PWD": str(job.cwd)}
    serve = ["opencode", "serve", "--hostname", "127.0.0.1", "--port", str(port)]
    attach = [*job.argv, "--attach", f"http://127.0.0.1:{port}", "--dir", str(job.cwd)]
    start = partial(subprocess.Popen, cwd=job.cwd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with start(serve, env=env, stdin=subprocess.DEVNULL) as server:
        try:
            with start(attach, env=env | {"OPENCODE_DB": ":memory:"}, stdin=subprocess.PIPE) as command:
                next(line for line in server.stdout if b"listening on" in line)
                command.communicate()  # it reads stdin to its end before it connects
            assert command.returncode == 0
        finally:
            server.terminate()


def answered(job):
    assert job.bare().stdout == "The answer is 42.\n"


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    with Simulator() as simulator, tempfile.TemporaryDirectory() as folder:
        job = launch("opencode", simulator.url("ok"), folder)
        ways = {
            "`opencode run`": partial(answered, job),
            "`opencode serve` and `run --attach`, without stopline": partial(attached, job),
            "`stopline run -- opencode run`": partial(
                answered, job._replace(argv=["stopline", "run", "--", *job.argv])
            ),
        }
        cpu = {name: [] for name in ways}

        def timed(name):
            began, used = time.perf_counter(), children_cpu()
            ways[name]()
            cpu[name].append(children_cpu() - used)
            return time.perf_counter() - began

        taken = medians({name: partial(timed, name) for name in ways}, ROUNDS)
    before = [*list(taken.values())[:1], *taken.values()]
    rows = [
        (name, taken[name], round((taken[name] - last) * 1000), sorted(cpu[name][1:])[ROUNDS // 2])
        for name, last in zip(ways, before, strict=False)
    ]
    print_table("A healthy `opencode run`", ["Way", "Time, s", "Added to the row above, ms", "CPU, s"], rows)


if __name__ == "__main__":
    main()
