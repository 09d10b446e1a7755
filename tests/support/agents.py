"""The real agents, offline: each in a scratch home, with a dummy key, against a simulator's URL."""

import os
import signal
import subprocess
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import psutil

from stopline.agents import catalog
from tests.support.action import run
from tests.support.jobs import write_tool
from tests.support.programs import PATH, program

AGENTS = tuple(catalog.AGENTS)
PROMPT = "What is the answer?"
# Each has `FORMS`, `EXPECTED` and `command(url, home, prompt, tools, retries)`.
RECIPES = {agent: import_module(f"tests.agents.{agent}.recipe") for agent in AGENTS}
FORMS = {agent: recipe.FORMS for agent, recipe in RECIPES.items()}


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: Path

    def bare(self, stdin="", timeout=200):
        """Run it without stopline. If the time runs out, its `returncode` is `None`."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(self.argv, env=self.env, cwd=self.cwd, text=True, **pipes) as process:
            try:
                output = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                kill_tree(process.pid)
                return subprocess.CompletedProcess(self.argv, None, *process.communicate())
        return subprocess.CompletedProcess(self.argv, process.returncode, *output)

    def supervised(self, *flags, **variables):
        """Run it to its end under `stopline run`."""
        return run(*flags, "--", *self.argv, env=self.env | variables, cwd=self.cwd)

    def wrapped(self, script='"$@"'):
        return self._replace(argv=["sh", "-c", script, "wrapper", *self.argv])

    def tool_runs(self):
        """How often the simulator's `tool+SCENARIO` had the default `tool.sh` run."""
        log = self.cwd / "tool.log"
        return len(log.read_text().splitlines()) if log.exists() else 0


def launch(agent, url, folder, *options, form="text", prompt=PROMPT, tools=False, retries=True):
    """`url` is a simulator's (or a relay's) base URL without `/v1`. With no `prompt`, stdin holds it.

    `tools` lets the agent run `tool.sh`; `retries=False` turns off its own retries where it can.
    """
    program(agent)
    home, work = Path(folder, "home"), Path(folder, "work")
    for needed in (home, work):
        needed.mkdir(parents=True, exist_ok=True)
    (work / "tool.sh").write_text("echo ran >> tool.log\n")
    argv, env = RECIPES[agent].command(url, home, [prompt] if prompt else [], tools, retries)
    env = {"PATH": PATH, "HOME": str(home), "TMPDIR": str(home), **env}
    return Launch([agent, *argv, *FORMS[agent][form], *options], env, work)


def launch_job(agent, url, folder, *options, **how):
    """For the simulator's `job-N`, with the tool that counts its steps."""
    job = launch(agent, url, folder, *options, tools=True, **how)
    write_tool(job.cwd)
    return job


def kill_tree(pid):
    for process in (*psutil.Process(pid).children(recursive=True), psutil.Process(pid)):
        if psutil.pid_exists(process.pid):
            os.kill(process.pid, signal.SIGKILL)
