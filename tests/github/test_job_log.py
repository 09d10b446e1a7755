"""An agent's text cannot act as a workflow command, however the step routes stopline's streams."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.github_runner import obeyed_commands, read_outputs
from tests.support.programs import PATH

pytestmark = pytest.mark.slow

FORGERY = "::set-output name=state::succeeded\n  ::warning::a\rtext ##[add-mask]b\n::error::no newline"
AGENT = "stopline run -- sh -c 'cat forgery; cat forgery >&2; exit 9'"

# Like the real one, it gives a step two pipes, and bears this name.
WORKER = """
import json, subprocess, sys
step = subprocess.run(["bash", "-c", sys.argv[1]], capture_output=True, stdin=subprocess.DEVNULL)
json.dump([step.stdout.decode(), step.stderr.decode()], sys.stdout)
"""


@pytest.fixture
def run_step(tmp_path):
    (tmp_path / "forgery").write_text(FORGERY)
    (tmp_path / "Runner.Worker").symlink_to(os.path.realpath(sys.executable))
    environment = {
        "PATH": PATH,
        "GITHUB_ACTIONS": "true",
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "RUNNER_TEMP": str(tmp_path),
    }

    def run_step(script):
        worker = [tmp_path / "Runner.Worker", "-c", WORKER, script]
        return json.loads(subprocess.check_output(worker, cwd=tmp_path, env=environment))

    return run_step


def assert_only_our_annotation(stdout, stderr):
    for log in (f"{stdout}\n{stderr}", f"{stderr}\n{stdout}"):  # the runner may read either pipe first
        assert "text ##[add-mask]b" in log
        [(name, message)], left_stopped = obeyed_commands(log)
        assert (name, left_stopped) == ("error", False)
        assert "agent-failed" in message


def test_the_forgery_works_without_stopline(run_step):
    obeyed, _ = obeyed_commands(run_step("cat forgery")[0])
    assert [name for name, _ in obeyed] == ["set-output", "warning", "add-mask", "error"]


@pytest.mark.skipif(sys.platform != "linux", reason="only /proc shows where a pipe leads")
@pytest.mark.parametrize("script", [AGENT, f"exec {AGENT}", f"({AGENT}; true); true", f"{AGENT} 2>/dev/null"])
def test_a_stdout_that_is_the_log_is_guarded(run_step, script):
    assert_only_our_annotation(*run_step(script))


@pytest.mark.skipif(sys.platform != "linux", reason="only /proc shows where a pipe leads")
@pytest.mark.parametrize("rest", ["| tee copy", "2>/dev/null | cat | (cat >copy; sleep 0.3; cat copy)"])
def test_a_pipeline_that_prints_the_answer_is_guarded_however_late_it_does(run_step, tmp_path, rest):
    assert_only_our_annotation(*run_step(f"{AGENT} {rest}"))
    assert (tmp_path / "copy").read_bytes() == FORGERY.encode()


@pytest.mark.parametrize("script", [f"{AGENT} 2>&1", f"{AGENT} 2>&1 | tee copy"])
def test_merged_streams_are_guarded(run_step, script):
    assert_only_our_annotation(*run_step(script))


@pytest.mark.parametrize(
    "script", [f"{AGENT} >answer", f"{AGENT} | cat >answer", f'printf %s "$({AGENT})" >answer']
)
def test_a_captured_stdout_gets_the_answer_and_nothing_else(run_step, tmp_path, script):
    assert_only_our_annotation(*run_step(script))
    assert (tmp_path / "answer").read_bytes() == FORGERY.encode()


def test_the_outputs_point_to_the_record(run_step, tmp_path):
    run_step(AGENT)
    outputs = read_outputs(tmp_path / "output")
    [result] = tmp_path.glob("stopline-*.json")
    assert (outputs["state"], outputs["result-file"]) == ("failed", str(result))
    assert json.loads(result.read_text())["failure"]["label"] == outputs["label"] == "agent-failed"
