"""`--state` with real agents: a job that one run could not finish is finished by a later one."""

import json
import re
import shlex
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
    env = job.env | {"SOME_API_KEY": SECRET, "A_PASSWORD": "message", "B_PASSWORD": "assistant"}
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
    assert any(b"These were your last tool calls" in kept for kept in contents(tmp_path / "b/home").values())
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
    sessions = json.loads((state / "stopline-state/state.json").read_bytes())["state"]["sessions"]
    copies = [copy for session in sessions for copy in session["copies"]]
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
    assert "starting afresh: the run saved in" in other.stderr


def test_a_new_key_before_the_command_and_other_line_ends_are_the_same_job(simulator, tmp_path):
    url, state = simulator.url("job-3+payment,at=3,times=1"), tmp_path / "state"

    def run(name, key, stdin):
        job = launch("claude", url, tmp_path / name, tools=True, retries=False)
        write_tool(job.cwd, "echo $MY_KEY")
        return action.run(
            "--state", state, "--", f"MY_KEY={key}", *job.argv, env=job.env, cwd=job.cwd, stdin=stdin
        )

    assert run("a", SECRET, "One.\nTwo.\n").code == 69
    assert SECRET.encode() not in b"".join(contents(state).values())
    assert run("b", "another-key-now", "\ufeffOne. \r\nTwo.").code == 0
    assert step_runs(tmp_path / "b/work") == {3: 1}


def test_a_fallback_agent_goes_on_in_its_own_session(simulator, tmp_path):
    spent, other = simulator.url("payment"), simulator.url("job-4+usage_limit,at=3,times=1")

    def run(name):
        job = launch("claude", spent, tmp_path / name, retries=False)
        fallback = launch("codex", other, tmp_path / name, prompt="", tools=True, retries=False)
        write_tool(job.cwd)
        flags = [
            "--state",
            tmp_path / "state",
            "--attempts=2",
            "--fallback-command",
            shlex.join(fallback.argv),
        ]
        return action.run(*flags, "--", *job.argv, env=job.env | fallback.env, cwd=job.cwd)

    first, second = run("a"), run("b")
    assert (first.code, second.code, step_runs(tmp_path / "b/work")) == (69, 0, {3: 1, 4: 1}), second.stderr
    assert second.record["attempts"][1]["session"] == first.record["attempts"][1]["session"]


def test_an_agent_that_takes_over_hears_of_the_calls_of_every_earlier_run(simulator, tmp_path):
    url, state = simulator.url("job-4+payment,at=2,times=1+payment,at=3"), tmp_path / "state"
    assert [machine("claude", url, tmp_path / name, state).finish().code for name in "ab"] == [69, 69]
    told = machine("claude", url, tmp_path / "c", state, "--fallback-command", "cat").finish().stdout
    assert re.findall(r"tool.sh (\d)", told) == ["1", "2"]


def test_a_conversation_is_refused_and_no_earlier_record_stays(tmp_path):
    (result := tmp_path / "run.json").write_text("{}")
    flags = ["--state", tmp_path / "state", "--result", result]
    refused = action.run(
        *flags, "--", "claude", "-p", "--input-format=stream-json", "--output-format=stream-json"
    )
    assert (refused.code, "with a conversation" in refused.stderr, result.exists()) == (2, True, False)
