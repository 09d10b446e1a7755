import uuid

import pytest

from stopline.agents.catalog import spec_of
from stopline.agents.console import Console
from stopline.agents.spec import Command
from stopline.agents.tap import routed
from tests.support.action import Action
from tests.support.agents import launch


class RealRun:
    def __init__(self, simulator, folder, agent, scenario, *flags, options=(), stdin="", tool=None, **how):
        self._simulator, self._url = simulator, simulator.url(scenario)
        self.job = job = launch(agent, self._url, folder / uuid.uuid4().hex[:6], *options, **how)
        if tool:
            (job.cwd / "tool.sh").write_text(tool)
        self.action = Action(*flags, "--", *job.argv, env=job.env, cwd=job.cwd, stdin=stdin)
        if not stdin:  # the agents wait for the end of an open pipe
            self.action.process.stdin.close()
            self.action.process.stdin = None

    def finish(self):
        return self.action.finish()

    @property
    def requests(self):
        return self._simulator.requests(self._url)


@pytest.fixture
def start(simulator, tmp_path):
    """Runs that spend their time waiting are started together."""
    started = []

    def start_run(*arguments, **how):
        started.append(RealRun(simulator, tmp_path, *arguments, **how))
        return started[-1]

    yield start_run
    for run in started:
        run.action.process.terminate()
        run.action.process.wait()


@pytest.fixture
def route(tmp_path):
    def routed_command(agent, *arguments, files=(), **environment):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        environment["HOME"] = str(tmp_path)
        command = Command([agent], list(arguments), str(tmp_path), environment, True, Console(False))
        return routed(spec_of(agent), command, "tap:{}".format)

    return routed_command
