"""A real agent's job goes on through a crash or a restart of its gateway, and no tool runs twice."""

import signal
from pathlib import Path

import pytest

from tests.support.agents import AGENTS, launch, launch_job
from tests.support.gateway import Gateway, command_config
from tests.support.jobs import once_each, step_runs, write_tool
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

FOLLOW_UP = "--version " + "Once more? " * 13_000  # as an argument it would be an option, and too long


def has_saved(job, text):
    files = (file for kind in ("jsonl", "db*") for file in Path(job.env["HOME"]).rglob(f"*.{kind}"))
    return any(text.encode() in file.read_bytes() for file in files)


def behind_a_gate(job, gate):
    """The agent's start-up then lasts until the file `gate` exists."""
    slow = gate.with_name(job.argv[0])
    waiting = f'touch "{gate}.reached"; until [ -e "{gate}" ]; do sleep 0.05; done'
    slow.write_text(f'#!/bin/sh\n{waiting}\nexec {job.argv[0]} "$@"\n')
    slow.chmod(0o755)
    return job._replace(argv=[str(slow), *job.argv[1:]])


@pytest.mark.parametrize("agent", AGENTS)
def test_a_job_outlasts_a_kill_and_a_restart_and_can_be_followed_up(tmp_path, simulator, agent):
    job = launch(agent, simulator.url("job-3"), tmp_path, prompt=None, tools=True)
    write_tool(job.cwd, then='[ "$1" = 3 ] || exec sleep 600')
    with Gateway(tmp_path / "gateway", "drain = 0\n" + command_config("fix", job)) as gateway:
        run = gateway.submit("fix", "Do the job.")["id"]
        for step, stop in ((1, gateway.kill), (2, gateway.stop)):
            eventually(lambda step=step: step in step_runs(job.cwd) or gateway.record(run)["ended_at"], 120)
            eventually(lambda: has_saved(job, "Do the job."))
            stop()
            gateway.start()
        ended = gateway.ended(run)
        assert (ended["answer"], step_runs(job.cwd)) == ("The answer is 42.", once_each(3)), ended
        assert [attempt["reason"] for attempt in ended["attempts"]] == ["start", "interrupted", "interrupted"]
        assert ended["tools_ran"]
        followed = gateway.post(f"/v1/runs/{run}/resume?wait=true", {"prompt": FOLLOW_UP})
        assert followed["state"] == "succeeded", followed
        assert followed["attempts"][0]["session"] == ended["attempts"][-1]["session"]
        assert step_runs(job.cwd) == once_each(3)


@pytest.mark.parametrize("agent", ["codex", "opencode"])
def test_a_job_that_is_killed_while_its_agent_starts_up_goes_on(tmp_path, simulator, agent):
    job, gate = launch_job(agent, simulator.url("job-1"), tmp_path, prompt=None), tmp_path / "gate"
    config = command_config("neighbour", job) + command_config("fix", behind_a_gate(job, gate))
    with Gateway(tmp_path / "gateway", config) as gateway:
        run = gateway.submit("fix", "Do the job.")["id"]
        eventually(gate.with_suffix(".reached").exists)
        assert gateway.run("neighbour")["state"] == "succeeded"  # its session is not taken for ours
        gateway.kill()
        gateway.start()
        gate.touch()
        ended = gateway.ended(run)
    assert (ended["answer"], step_runs(job.cwd)) == ("The answer is 42.", {1: 2}), ended
    assert [attempt["decision"] for attempt in ended["attempts"]] == ["retry", "done"]


@pytest.mark.parametrize("agent", [agent for agent in AGENTS if agent != "opencode"])  # which waits for us
def test_a_job_that_worked_unseen_never_starts_afresh(tmp_path, simulator, agent):
    job, gate = launch_job(agent, simulator.url("job-1"), tmp_path, prompt=None), tmp_path / "gate"
    write_tool(job.cwd, then="exec sleep 600")
    with Gateway(tmp_path / "gateway", command_config("fix", behind_a_gate(job, gate))) as gateway:
        run = gateway.submit("fix", "Do the job.")["id"]
        eventually(gate.with_suffix(".reached").exists)
        gateway.process.send_signal(signal.SIGSTOP)
        gate.touch()
        eventually(lambda: step_runs(job.cwd), 120)
        gateway.kill()
        ended = gateway.start().ended(run)
    assert (ended["failure"]["label"], ended["tools_ran"]) == ("interrupted", True)
    assert step_runs(job.cwd) == once_each(1)
