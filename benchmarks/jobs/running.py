"""Running jobs with the real agents, several at once."""

import contextlib
import itertools
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.jobs.cases import STEPS, Case
from stopline.simulator.scripts import ANSWER
from tests.support.agents import Launch, kill_tree, launch
from tests.support.jobs import step_runs, write_tool
from tests.support.simulator import Simulator

MOST_REQUESTS = 150  # past these the agent is spinning, and would take the others' CPU
_HEALTHY = ("tool_call", "ok")
_BUSY_PERCENT = 85
_LEAST_FREE_BYTES = 1 << 30


class Job(NamedTuple):
    agent: str
    case: Case
    supervised: bool


class JobResult(NamedTuple):
    job: Job
    code: int | None  # None: the benchmark had to stop it
    finished: bool
    repeats: int  # tool runs beyond one for each step
    seconds: float
    recovery: float | None  # the longest time from the end of a timed fault to the next request
    label: str | None
    command: str
    requests: str
    last_lines: list[str]


def run_all(jobs: list[Job], simulator: Simulator, at_once: int, cap: float) -> Iterator[JobResult]:
    """Most jobs only wait, so another starts whenever the CPU is idle. A busy one would distort the times."""
    waiting, running = list(reversed(jobs)), list[Future[JobResult]]()
    with ThreadPoolExecutor(at_once) as pool:
        while waiting or running:
            idle = (
                psutil.cpu_percent(0.3) < _BUSY_PERCENT
                and psutil.virtual_memory().available > _LEAST_FREE_BYTES
            )
            if waiting and len(running) < at_once and (idle or len(running) < (os.cpu_count() or 1)):
                running.append(pool.submit(run, waiting.pop(), simulator, cap))
            for done in [future for future in running if future.done()]:
                running.remove(done)
                yield done.result()


def run(job: Job, simulator: Simulator, cap: float) -> JobResult:
    case = job.case
    faults = case.faults.format(stored=simulator.store(*case.payload)) if case.payload else case.faults
    url = simulator.url(f"job-{STEPS}+{faults}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        record, out, err = (Path(scratch, name) for name in ("record.json", "stdout", "stderr"))
        command = launch(job.agent, url, scratch, tools=True)
        write_tool(command.cwd)
        if job.supervised:
            command = _supervised(command, case, record)
        started = time.monotonic()
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                command.argv,
                env=command.env,
                cwd=command.cwd,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        while process.poll() is None:
            if time.monotonic() - started > cap or len(simulator.requests(url)) > MOST_REQUESTS:
                break
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        code, seconds = process.poll(), time.monotonic() - started
        if code is None:
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                kill_tree(process.pid)
            process.wait()
        answer, log = (path.read_text(errors="replace") for path in (out, err))
        runs, requests = step_runs(command.cwd), simulator.requests(url)
        failure = json.loads(record.read_text() or "{}").get("failure") if record.exists() else None
    return JobResult(
        job,
        code,
        finished=code == 0 and ANSWER in answer and len(runs) == STEPS,
        repeats=sum(runs.values()) - len(runs),
        seconds=seconds,
        recovery=max(_recoveries(requests), default=None),
        label=failure["label"] if failure else None,
        command=f"{shlex.join(command.argv)}  # against {url}",
        requests=_trail(requests),
        last_lines=[line[:300] for line in log.splitlines()[-6:] + answer.splitlines()[-2:]],
    )


def _supervised(command: Launch, case: Case, record: Path) -> Launch:
    flags, env = ["--result", str(record), *case.flags], command.env
    if case.second_key:
        # The key is in a variable. OpenCode's holds its whole config, with the scenario's `key=` in it.
        changed = {name: re.sub("(?<!key=)dummy", "second-key-1", value) for name, value in env.items()}
        second = {name: value for name, value in changed.items() if value != env[name]}
        flags += ["--fallback-env", ",".join(f"{name}=SECOND_{name}" for name in second)]
        env = env | {f"SECOND_{name}": value for name, value in second.items()}
    return command._replace(argv=["stopline", "run", *flags, "--", *command.argv], env=env)


def _recoveries(requests: list[dict]) -> Iterator[float]:
    steps = [request for request in requests if request["served"] != "side"]
    for faulty, following in itertools.pairwise(steps):
        if faulty["passes_at"] and following["served"] in _HEALTHY:
            yield following["at"] - faulty["passes_at"]


def _trail(requests: list[dict]) -> str:
    served = (f"{request['served']}@{request['step']}" for request in requests)
    counts = ((name, len(list(alike))) for name, alike in itertools.groupby(served))
    return " ".join(name if count == 1 else f"{name}*{count}" for name, count in counts)
