"""`python -m tests.soak_jobs [ROUNDS]`: real agents' jobs on two replicas, through faults and restarts.

Each round has a kill -9, a spent key, an outage and a rolling restart. A job may fail only on its provider,
as do the three that start a hold, and at the end an operator resumes those. The soak fails if a job was lost
to a crash or a restart, if one has not finished after that, or if a tool has run twice.
"""

import itertools
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import print_table
from stopline.processes.marks import VARIABLE, marks_of_run
from tests.support.agents import AGENTS, launch
from tests.support.gateway import Gateway, command_config
from tests.support.postgres import Postgres
from tests.support.programs import eventually
from tests.support.simulator import Simulator
from tests.support.switchboard import Switchboard

STEPS = 3
HEALTHY = f"job-{STEPS}"
FAULT_SECONDS = 20
# The mark that stopline gives a run's processes tells whose tool it was.
TOOL = f"echo $1 ${{{VARIABLE}##* }} >> ../../tools.log; sleep 0.5"


class Soak:
    def __init__(self, folder, provider, replicas):
        self.jobs = []
        self._log = folder / "tools.log"
        self._provider = provider
        self._replicas = replicas
        self._turns = itertools.cycle(replicas)
        self._log.touch()

    def tool_runs(self):
        return [line.split() for line in self._log.read_text().splitlines()]

    def get_busy(self, each=1):
        """Add jobs, and return while a tool is running."""
        before = len(self.tool_runs())
        for agent in AGENTS * each:
            self.jobs.append(next(self._turns).submit(agent, "Do the job.")["id"])
        eventually(lambda: len(self.tool_runs()) > before + len(AGENTS), timeout=600)

    def kill(self):
        self.get_busy()
        victim = max(self._replicas, key=_active_runs)
        victim.kill()
        victim.start()

    def fault(self, scenario, each):
        self.get_busy(each)
        self._provider.scenario = scenario
        time.sleep(FAULT_SECONDS)
        self._provider.scenario = HEALTHY

    def rolling_restart(self):
        self.get_busy()
        for replica in self._replicas:
            assert replica.stop() == 0
            replica.start()

    def settled(self):
        gateway = self._replicas[0]
        eventually(
            lambda: time.sleep(0.5) or not gateway.get("/v1/runs", state="active")["runs"], timeout=1800
        )
        return {run["id"]: run for run in gateway.get("/v1/runs", limit=500)["runs"]}


def _active_runs(gateway):
    lines = gateway.client.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("stopline_runs_active"))


def report(soak, runs):
    def job_of(run):
        return job_of(runs[run["parent"]]) if run["parent"] else run["id"]

    finished = {job_of(run) for run in runs.values() if run["state"] == "succeeded"}
    broken = {job_of(run) for run in runs.values() if run["failure"] and not run["failure"]["kind"]}
    ran = Counter()
    for step, mark in soak.tool_runs():
        (run,) = (run for run in runs.values() if int(mark) in marks_of_run(run["id"]))
        ran[job_of(run), step] += 1
    rows = []
    for agent in AGENTS:
        jobs = {job for job in soak.jobs if runs[job]["agent"] == agent}
        unaided = sum(runs[job]["state"] == "succeeded" for job in jobs)
        twice = sum(times > 1 for (job, _), times in ran.items() if job in jobs)
        lost = (jobs - finished) | (jobs & broken)
        rows.append([agent, len(jobs), unaided, len(jobs & finished), len(lost), twice])
    rows.append(["All", *map(sum, list(zip(*rows, strict=True))[1:])])
    columns = [
        "Agent",
        "Jobs accepted",
        "Finished by themselves",
        "After `resume`",
        "Lost",
        "Tools run twice",
    ]
    print_table("Jobs through kill -9, a spent key, an outage and a rolling restart", columns, rows)
    for run in runs.values():
        if run["failure"]:
            after = "finished later" if job_of(run) in finished else "NOT FINISHED"
            print(f"{run['agent']}, {after}: {run['failure']['label']}: {run['failure']['detail'][:150]}")
    return not any(lost or twice for *_, lost, twice in rows)


def main(rounds=1):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(Switchboard(stack.enter_context(Simulator()), HEALTHY))
        database = stack.enter_context(Postgres()).new_database()
        config = 'drain = "1s"\nadopt_after = "1s"\n'
        for agent in AGENTS:
            job = launch(agent, provider.url, folder / agent, prompt=None, tools=True)
            (job.cwd / "tool.sh").write_text(TOOL)
            config += command_config(agent, job) + "concurrency = 1\n"
        replicas = [stack.enter_context(Gateway(folder / name, config, database=database)) for name in "ab"]
        soak = Soak(folder, provider, replicas)
        for _ in range(int(rounds)):
            soak.kill()
            soak.fault("payment", each=5)
            soak.fault("overloaded", each=1)
            soak.rolling_restart()
        soak.settled()
        replicas[0].post("/v1/resume")
        passed = report(soak, soak.settled())
        errors = [line for each in replicas for line in each.log().splitlines() if '"level":"error"' in line]
        print(*errors[:20], sep="\n")
        return passed and not errors


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
