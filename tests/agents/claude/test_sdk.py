"""The real Agent SDKs, which start the real Claude Code through `stopline-claude`."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.agents import launch
from tests.support.jobs import once_each, step_runs, write_tool
from tests.support.programs import ROOT, program

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
ANSWER = "The answer is 42."
STEPS = ["sh ./tool.sh 1", "sh ./tool.sh 2"]
FAULT = "server,at=2,times=1"


@pytest.fixture(params=["python", "js"])
def language(request):
    if request.param == "python":
        pytest.importorskip("claude_agent_sdk")
    elif not (HERE / "node_modules").exists():
        pytest.skip("the TypeScript Agent SDK is not installed; `make install` does it")
    return request.param


@pytest.fixture
def play(language, simulator, tmp_path):
    argv = {
        "python": [sys.executable, HERE / "sdk_program.py"],
        "js": [program("node"), HERE / "sdk_program.mjs"],
    }

    def play_plan(scenario, env=None, retries=False, **plan):
        url, result = simulator.url(scenario), tmp_path / "record.json"
        job = launch("claude", url, tmp_path, retries=retries)
        write_tool(job.cwd)
        ours = {"STOPLINE_CLAUDE": program("claude"), "STOPLINE_RESULT": str(result), **(env or {})}
        words = [*argv[language], json.dumps({"program": program("stopline-claude"), **plan})]
        done = subprocess.run(
            words, env=job.env | ours, cwd=job.cwd, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        seen, record = json.loads(done.stdout), json.loads(result.read_text())
        answers = [None if each["is_error"] else each["result"] for each in seen["results"]]
        reasons = [attempt["reason"] for attempt in record["attempts"]]
        runs, requests = step_runs(job.cwd), simulator.requests(url)
        return SimpleNamespace(
            **seen, answers=answers, reasons=reasons, runs=runs, requests=requests, record=record
        )

    return play_plan


def calls_the_programs_own_tool(simulator):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": "msg_note",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": usage,
    }
    call = {"type": "tool_use", "id": "call_note", "name": "mcp__own__note", "input": {}}
    frames = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": call},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "input_json_delta", "partial_json": '{"text":"hi"}'},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {frame['type']}\ndata: {json.dumps(frame)}\n\n" for frame in frames)
    return simulator.store(body, 200, {"content-type": "text/event-stream"})


def test_one_query_gets_the_messages_of_a_run_that_never_failed(play):
    seen = play(f"job-2+{FAULT}")
    assert (seen.answers, seen.error, seen.reasons, seen.runs) == (
        [ANSWER],
        None,
        ["start", "failure"],
        once_each(2),
    )
    assert seen.messages == ["init", *["assistant", "assistant", "user"] * 2, "assistant"]
    assert (seen.results[0]["num_turns"], seen.record["prompt"]) == (3, "What is the answer?")
    assert seen.results[0]["total_cost_usd"] == pytest.approx(seen.record["usage"]["cost_usd"])


def test_hooks_permissions_tools_and_the_model_outlast_a_resume(play, simulator):
    own_tool = f"{calls_the_programs_own_tool(simulator)},at=answer,times=1"
    seen = play(f"job-2+{FAULT}+{own_tool}", turns=["One", "Two"], model="sonnet")
    assert (seen.answers, seen.error, seen.reasons, seen.runs) == (
        [ANSWER] * 2,
        None,
        ["start", "failure"],
        once_each(2),
    )
    assert seen.hooks == [*STEPS, "PreToolUse", "Stop", "Stop"]
    assert (seen.asked, seen.noted) == ([*STEPS, "mcp__own__note"], ["hi"])
    assert all("sonnet" in request["model"] for request in seen.requests)
    assert (seen.messages.count("init"), len({result["session_id"] for result in seen.results})) == (2, 1)


def test_an_interrupt_reaches_the_resumed_process_and_is_not_resumed(play):
    seen = play("job-2+server,at=1,times=1+hung_tool,at=2,times=1", turns=["One", "Two"], interrupt="tail -f")
    assert (seen.answers, len(seen.reasons), seen.runs) == ([None, ANSWER], 2, once_each(2))


def test_a_resumed_turn_keeps_its_turn_limit_and_the_next_turn_gets_all_of_it(play):
    seen = play(f"job-5+{FAULT}", turns=["One", "Two"], max_turns=3)
    assert seen.results[0]["errors"] == ["Reached maximum number of turns (3)"]
    assert (seen.answers, seen.record["prompt"]) == ([None, ANSWER], "One")
    # The simulator answers so fast that the fourth call may be made, and cancelled.
    assert seen.runs | {4: 1} == once_each(5)


def test_a_failure_that_stopline_cannot_mend_is_the_programs_which_may_go_on(play):
    seen = play("job-2+quota,at=2,times=1", turns=["One", "Two"])
    assert (seen.answers, seen.reasons, seen.runs) == ([None, ANSWER], ["start"], once_each(2))


def test_a_run_that_stopline_ends_has_a_result_that_says_why(play):
    seen = play("auth", retries=True)
    assert seen.answers == [None]
    assert "stopline: provider-auth" in seen.results[0]["errors"][0]
    assert "provider-auth" in seen.error


def test_a_turn_is_checked_before_its_one_result(play):
    second_and_third_pass = (
        "sh -c 'echo >> checks; case $(wc -l < checks) in *[23]) ;; *) echo Broken; exit 1; esac'"
    )
    seen = play("ok", {"STOPLINE_VERIFY": second_and_third_pass}, turns=["One", "Two", "Three"])
    assert (seen.answers, seen.reasons) == ([ANSWER, ANSWER, None], ["start", *["verify"] * 3])
    assert "stopline: verify-failed" in seen.results[2]["errors"][0]


def test_the_guides_program_runs(language, simulator, tmp_path):
    guide = (ROOT / "docs/guides/python.md").read_text().partition("Agent SDK\n")[2]
    job = launch("claude", simulator.url("ok"), tmp_path)
    (job.cwd / "node_modules").symlink_to(HERE / "node_modules")
    source = re.search(rf"(?s)```{language}\n(.*?)```", guide)[1]
    argv = {"python": [sys.executable, "-c"], "js": [program("node"), "--input-type=module", "-e"]}[language]
    assert subprocess.check_output([*argv, source], env=job.env, cwd=job.cwd, text=True) == f"{ANSWER}\n"
    assert json.loads((job.cwd / "run.json").read_text())["state"] == "succeeded"
