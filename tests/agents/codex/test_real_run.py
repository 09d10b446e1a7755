"""The real Codex under `stopline run`, against the simulator."""

import json
import subprocess

import pytest

from tests.support.agents import PROMPT, launch, launch_job
from tests.support.jobs import once_each, step_runs, write_tool

pytestmark = pytest.mark.slow
ANSWER = "The answer is 42.\n"


@pytest.mark.parametrize(("scenario", "code"), [("auth", 77), ("payment", 69)])
def test_codex_stops_by_its_second_notice(start, scenario, code):
    done = start("codex", scenario, form="events").finish()
    assert done.code == code
    assert done.stdout.count("Reconnecting") <= 2


def test_the_tap_follows_codexs_built_in_provider(simulator, tmp_path):
    url = simulator.url("ok")
    job = launch("codex", url, tmp_path, "-c", "model_provider=openai", "-c", f"openai_base_url={url}/v1")
    done = job.supervised("--tap", CODEX_API_KEY="dummy")
    assert (done.code, done.stdout, "no traffic" in done.stderr) == (0, ANSWER, False)


def job_for(simulator, scenario, folder, *options):
    return launch_job("codex", simulator.url(scenario), folder, *options, retries=False)


def test_a_job_outlasts_a_spent_key_a_loop_and_the_output_limit(simulator, tmp_path):
    faults = "quota,at=2,key=dummy+loop,at=3+output_limit,at=answer,times=1"
    job = job_for(simulator, f"job-3+{faults}", tmp_path, "-o", "answer.txt")
    done = job.supervised("--fallback-env", "MOCK_KEY=SECOND", SECOND="another-dummy-key")
    whole = f"Part 1 of the answer. {ANSWER}"
    assert (done.code, done.stdout, step_runs(job.cwd)) == (0, whole, once_each(3))
    assert (job.cwd / "answer.txt").read_text() == whole.rstrip()


def test_a_spin_on_bad_arguments_is_seen_though_it_prints_no_event(simulator, tmp_path):
    done = job_for(simulator, "job-1+bad_arguments", tmp_path).supervised()
    assert (done.record["failure"]["label"], len(done.record["attempts"])) == ("agent-looped", 2)
    assert done.record["tool_counts"]["succeeded"] == 0


def test_a_session_goes_on_in_another_home_and_directory(simulator, tmp_path):
    first = job_for(simulator, "job-2+quota,at=2,key=dummy", tmp_path / "first")
    stopped = first.supervised("--state", tmp_path / "state")
    assert (stopped.code, stopped.record["usage"]["input_tokens"]) == (69, 1000)
    later = first._replace(cwd=tmp_path / "work")
    later.cwd.mkdir()
    write_tool(later.cwd)
    done = later.supervised("--state", tmp_path / "state", HOME=str(tmp_path), MOCK_KEY="another-dummy-key")
    assert (done.code, step_runs(first.cwd), step_runs(later.cwd)) == (0, {1: 1}, {2: 1})


@pytest.mark.parametrize("options", [[], ["--ephemeral"]])
def test_a_prompt_that_a_hook_blocks_is_not_tried_again(simulator, tmp_path, options):
    job = job_for(simulator, "ok", tmp_path, "--dangerously-bypass-hook-trust", *options)
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo no >&2; exit 2"}]}]}
    (tmp_path / "home/.codex/hooks.json").write_text(json.dumps({"hooks": hooks}))
    done = job.supervised()
    assert (done.code, done.stdout, len(done.record["attempts"])) == (0, "", 1)
    assert "UserPromptSubmit Blocked" in done.stderr


def test_codex_review_is_supervised(simulator, tmp_path):
    job = job_for(simulator, "job-1+server,at=1,times=1", tmp_path, "review", "--uncommitted")
    subprocess.run(["git", "init", "-q", job.cwd], check=True)
    words = [word for word in job.argv if word not in ("exec", "--skip-git-repo-check", PROMPT)]
    done = job._replace(argv=words).supervised()
    assert (done.code, done.stdout, len(done.record["attempts"])) == (0, ANSWER, 2)
    assert (done.record["tool_counts"]["total"], done.record["usage"]["input_tokens"]) == (1, 2000)
