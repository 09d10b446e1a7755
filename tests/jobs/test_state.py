"""`--state` with real agents: a job that one run could not finish is finished by a later one."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import action
from tests.support import opencode_plays as plays
from tests.support.agents import AGENTS, launch
from tests.support.jobs import once_each, step_runs, write_tool
from tests.support.opencode_standin import StandIn
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

SECRET = "correct-horse-battery"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def machine(agent, url, folder, state, *flags, stdin="", then=""):
    """Start the job in a home and a working folder of its own."""
    job = launch(agent, url, folder, tools=True, retries=False)
    write_tool(job.cwd, then)
    env = job.env | {"SOME_API_KEY": SECRET}
    return action.Action("--state", state, *flags, "--", *job.argv, env=env, cwd=job.cwd, stdin=stdin)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_job_goes_on_on_another_machine(simulator, tmp_path, agent):
    url, state = simulator.url("job-4+payment,at=3,times=1"), tmp_path / "state"
    first = machine(agent, url, tmp_path / "a", state, "--attempts", "1", then=f"echo {SECRET}").finish()
    assert (first.record["state"], step_runs(tmp_path / "a/work")) == ("failed", once_each(2)), first.stderr
    assert SECRET.encode() not in b"".join(contents(state).values())
    assert b"[redacted]" in b"".join(contents(state).values())

    shutil.rmtree(tmp_path / "a")
    (state / "mine.txt").write_text("mine")
    second = machine(agent, url, tmp_path / "b", state).finish()
    assert (second.code, second.stdout.splitlines()[-1:]) == (0, ["The answer is 42."]), second.stderr
    assert step_runs(tmp_path / "b/work") == {3: 1, 4: 1}
    assert second.record["parent"] == first.record["id"]
    assert any(b"These files differ: tool.log" in kept for kept in contents(tmp_path / "b/home").values())
    assert list(state.rglob("*")) == [state / "mine.txt"]


def test_a_killed_run_goes_on_and_a_second_run_meanwhile_is_refused(simulator, tmp_path):
    url, state = simulator.url("job-4+stall,at=3,times=1"), tmp_path / "state"
    killed = machine("claude", url, tmp_path / "a", state)
    eventually(lambda: len(simulator.requests(url)) >= 3)
    refused = machine("claude", url, tmp_path / "c", state).finish()
    assert (refused.code, "another run is using" in refused.stderr) == (2, True)
    eventually(
        lambda: any(path.read_bytes().count(b'"tool_result"') >= 2 for path in state.glob("*/session-*"))
    )
    eventually(lambda: saved_whole(state))
    killed.process.kill()
    killed.finish()
    assert machine("claude", url, tmp_path / "b", state).finish().code == 0
    assert step_runs(tmp_path / "b/work") == {3: 1, 4: 1}


def test_a_servers_session_goes_on_where_it_is(tmp_path):
    spent = {"name": "APIError", "data": {"statusCode": 402, "message": "No credit."}}
    with StandIn() as standin:
        flags = ["--state", tmp_path, "--opencode", standin.url, "--attempts", "1"]
        flags += [
            "--prompt",
            standin.script(plays.in_turn(plays.uses_tool(), plays.fails(spent)), plays.answers()),
        ]
        assert [action.run(*flags).code for _ in range(2)] == [69, 0]
        (first, _), (second, words) = standin.prompts
    assert (second, "Continue" in words) == (first, True)


def saved_whole(state):
    copies = json.loads((state / "stopline-state/state.json").read_bytes())["state"]["copies"]
    return copies and all(c["size"] == (state / "stopline-state" / c["file"]).stat().st_size for c in copies)


def test_a_damaged_state_is_left_alone_and_another_prompt_starts_afresh(simulator, tmp_path):
    url, state = simulator.url("job-2+usage_limit,at=2,times=1"), tmp_path / "state"
    assert machine("codex", url, tmp_path / "a", state, "--attempts", "1", stdin="One.").finish().code == 69
    for path, content in contents(state).items():
        if path.name != ".gitignore":
            path.write_bytes(content[:-20])
            before = contents(state)
            damaged = machine("codex", url, tmp_path / "b", state, stdin="One.").finish()
            assert (damaged.code, "is damaged" in damaged.stderr, contents(state)) == (2, True, before)
            path.write_bytes(content)
    other = machine("codex", url, tmp_path / "b", state, stdin="Two.").finish()
    assert (other.code, other.record["parent"], step_runs(tmp_path / "b/work")) == (0, None, once_each(2))
