"""A real agent's job goes on through a crash or a restart of its gateway, and no tool runs twice."""

import pytest

from tests.support.agents import AGENTS, launch
from tests.support.gateway import Gateway, command_config
from tests.support.jobs import once_each, step_runs, write_tool
from tests.support.programs import eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("agent", AGENTS)
def test_a_job_outlasts_a_kill_and_a_restart_and_can_be_followed_up(tmp_path, simulator, agent):
    job = launch(agent, simulator.url("job-3"), tmp_path, prompt=None, tools=True)
    write_tool(job.cwd, then='[ "$1" = 3 ] || exec sleep 600')
    with Gateway(tmp_path / "gateway", "drain = 0\n" + command_config("fix", job)) as gateway:
        run = gateway.submit("fix", "Do the job.")["id"]
        for step, stop in ((1, gateway.kill), (2, gateway.stop)):
            eventually(lambda step=step: step in step_runs(job.cwd) or gateway.record(run)["ended_at"], 120)
            stop()
            gateway.start()
        ended = gateway.ended(run)
        assert (ended["answer"], step_runs(job.cwd)) == ("The answer is 42.", once_each(3)), ended
        assert [attempt["reason"] for attempt in ended["attempts"]] == ["start", "interrupted", "interrupted"]
        assert ended["tools_ran"]
        followed = gateway.post(f"/v1/runs/{run}/resume?wait=true", {"prompt": "Once more?"})
        assert followed["attempts"][0]["session"] == ended["attempts"][-1]["session"]
        assert step_runs(job.cwd) == once_each(3)
