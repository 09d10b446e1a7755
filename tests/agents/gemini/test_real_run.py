"""The real Gemini CLI under `stopline run`, against the simulator."""

import json

import pytest

from tests.support.action import Action
from tests.support.agents import launch_job
from tests.support.jobs import once_each, step_runs
from tests.support.programs import eventually, program
from tests.support.recordings import Recording

pytestmark = pytest.mark.slow
ANSWER = "The answer is 42."
ONCE = ("--attempts", "1")


def test_gemini_fails_on_a_cut_an_empty_or_a_refused_stream(start):
    runs = [start("gemini", scenario, *ONCE) for scenario in ("truncated", "empty", "refusal")]
    endings = [run.finish() for run in runs]
    assert [done.record["attempts"][0]["exit_code"] for done in endings] == [0, 0, 0]
    kinds = [(done.code, done.record["failure"]["kind"]) for done in endings]
    assert kinds == [(75, "truncated"), (75, "empty"), (65, "content_filter")]


def add_settings(folder, **settings):
    file = folder / "home/.gemini/settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def test_a_job_outlasts_a_cut_a_loop_and_the_output_limit(simulator, tmp_path):
    """The loop is too long for Gemini's own guard, and the stop makes it erase its second turn."""
    faults = "truncated,at=2,times=1+loop,at=3,cycle=2+output_limit,at=answer,times=1"
    job = launch_job("gemini", simulator.url(f"job-3+{faults}"), tmp_path, form="object")
    done = job.supervised()
    printed = json.loads(done.stdout)
    assert (printed["response"], step_runs(job.cwd)) == (f"Part 1 of the answer. {ANSWER}", once_each(3))
    assert printed["stats"]["tools"]["totalCalls"] >= done.record["tool_counts"]["succeeded"] > 3


def test_a_session_that_was_cancelled_in_mid_stream_goes_on_in_another_home(simulator, tmp_path):
    url = simulator.url("job-2+stall,at=2,times=1")
    first, later = (launch_job("gemini", url, tmp_path / name) for name in ("first", "later"))
    action = Action("--state", tmp_path / "state", "--", *first.argv, env=first.env, cwd=first.cwd)
    eventually(lambda: len(simulator.requests(url)) == 2, 120)
    action.process.terminate()
    assert action.finish().code == 143
    done = later.supervised("--state", tmp_path / "state")
    assert (done.code, step_runs(first.cwd), step_runs(later.cwd)) == (0, {1: 1}, {2: 1})


@pytest.mark.parametrize("script", ['"$@"', 'shift; NODE_OPTIONS=--no-warnings "$BY_PATH" "$@"'])
def test_half_an_answer_fails_behind_a_wrapper_too(simulator, tmp_path, script):
    job = launch_job("gemini", simulator.url("job-1+truncated,at=answer"), tmp_path)
    done = job.wrapped(script).supervised("--agent", "gemini", BY_PATH=program("gemini"))
    assert (done.code, done.record["failure"]["kind"]) == (75, "truncated")


@pytest.mark.parametrize(("tokens", "code"), [(1_048_570, 65), (1000, 0)])
def test_an_overflow_is_told_from_the_stop_of_a_hook(simulator, tmp_path, tokens, code):
    call = {"functionCall": {"name": "run_shell_command", "args": {"command": "sh ./tool.sh 1"}}}
    candidate = {"content": {"role": "model", "parts": [call]}, "finishReason": "STOP"}
    frame = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": tokens}}
    reply = simulator.store(f"data: {json.dumps(frame)}\n\n", 200, {"content-type": "text/event-stream"})
    job = launch_job("gemini", simulator.url(f"job-1+{reply},at=1,times=1"), tmp_path)
    stop = {"type": "command", "command": """test -e tool.log && echo '{"continue": false}'; true"""}
    add_settings(tmp_path, hooks={"BeforeModel": [{"hooks": [stop]}]})
    done = job.supervised()
    assert (done.code, step_runs(job.cwd)) == (code, once_each(1))


ADDS_4_MB = """printf '{"hookSpecificOutput": {"additionalContext": "%4400000s."}}' ''"""


@pytest.mark.parametrize(("hook", "code"), [(ADDS_4_MB, 65), ("""echo '{"continue": false}'""", 0)])
def test_a_prompt_that_overflows_is_told_from_one_that_a_hook_stops(simulator, tmp_path, hook, code):
    job = launch_job("gemini", simulator.url("ok"), tmp_path, prompt="Hi" if code else "Explain @tool.sh")
    add_settings(tmp_path, hooks={"BeforeAgent": [{"hooks": [{"type": "command", "command": hook}]}]})
    assert job.supervised().code == code


def test_a_resumed_attempt_gets_what_is_left_of_the_turn_limit(simulator, tmp_path):
    job = launch_job("gemini", simulator.url("job-3+truncated,at=2,times=1+stall,at=3"), tmp_path)
    add_settings(tmp_path, model={"maxSessionTurns": 2})
    done = job.supervised()
    assert (done.code, step_runs(job.cwd)) == (53, once_each(2))


def test_a_version_that_cannot_record_runs_without(tmp_path):
    events = Recording("gemini", "ok").text("stdout")
    refusal = (
        'case "$*" in *--record-responses*) echo "Unknown arguments: record-responses" >&2; exit 1; esac'
    )
    (tmp_path / "gemini").write_text(f"#!/bin/sh\n{refusal}\ncat >&2\ncat <<'END'\n{events}END\n")
    (tmp_path / "gemini").chmod(0o755)
    done = Action("--", tmp_path / "gemini", env={"HOME": str(tmp_path)}, stdin="the prompt").finish()
    assert (done.code, done.stdout, "the prompt" in done.stderr) == (0, f"{ANSWER}\n", True)
    assert "may have been cut short" in done.stderr
