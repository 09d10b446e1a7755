"""The real Qwen Code, on what its events alone do not show."""

import json

import pytest

from tests.support.agents import launch_job
from tests.support.jobs import once_each, step_runs

pytestmark = pytest.mark.slow
ANSWER = "The answer is 42."


@pytest.fixture
def job(simulator, tmp_path):
    def launched(scenario, *options, folder="first", **how):
        return launch_job("qwen", simulator.url(scenario), tmp_path / folder, *options, **how)

    return launched


@pytest.mark.parametrize("wrapped", [False, True], ids=["its own command", "behind a wrapper"])
def test_an_answer_that_a_filter_ends_after_a_tool_is_no_success(job, wrapped):
    filtered = job("job-1+safety,at=answer")
    if wrapped:
        filtered = filtered.wrapped()
    done = filtered.supervised(*["--agent", "qwen"] * wrapped)
    assert done.record["failure"]["label"] == "provider-rejected-request"
    assert not list(filtered.cwd.parent.rglob("stopline-qwen-*"))


def test_an_answer_cut_at_a_limit_that_the_user_set_is_joined_in_its_json(job):
    cut = job("job-1+output_limit,at=answer,times=1", "--openai-logging", form="array")
    done = cut.supervised(QWEN_CODE_MAX_OUTPUT_TOKENS="100")
    result = json.loads(done.stdout)[-1]
    assert result["result"] == done.record["answer"] == f"Part 1 of the answer. {ANSWER}"
    assert result["stats"]["models"]["test-model"]["tokens"]["prompt"] == 3000
    assert (result["usage"]["input_tokens"], done.record["usage"]["input_tokens"]) == (3000, 3000)
    assert len(list(cut.cwd.glob("logs/openai/*.json"))) == 3


@pytest.mark.parametrize(("limit", "reasons"), [("50", ["start", "output_limit"]), ("51", ["start"])])
def test_without_traces_the_output_limit_is_known_by_its_tokens(job, simulator, limit, reasons):
    """Each response has 50 tokens."""
    collector = {"QWEN_TELEMETRY_ENABLED": "1", "QWEN_TELEMETRY_OTLP_PROTOCOL": "http"}
    collector["QWEN_TELEMETRY_OTLP_ENDPOINT"] = simulator.url("ok")
    done = job("job-1").supervised("--attempts", "2", QWEN_CODE_MAX_OUTPUT_TOKENS=limit, **collector)
    assert [attempt["reason"] for attempt in done.record["attempts"]] == reasons
    assert ("may have been cut short" in done.stderr) is (limit == "51")


def test_a_spent_quota_that_it_retries_in_silence_is_finished_in_another_home(job, tmp_path):
    state = ("--state", tmp_path / "state")
    first = job("job-2+quota,at=2", retries=False)
    assert first.supervised(*state).code == 69
    second = job("job-2", folder="second")
    done = second.supervised(*state)
    assert (done.stdout, step_runs(first.cwd), step_runs(second.cwd)) == (f"{ANSWER}\n", {1: 1}, {2: 1})


def test_a_loop_that_its_own_guard_ends_is_resumed_with_a_note(job):
    looping = job("job-2+loop,at=2")
    done = looping.supervised()
    assert [attempt["reason"] for attempt in done.record["attempts"]][1:] == ["loop"]
    assert (done.stdout, step_runs(looping.cwd)) == (f"{ANSWER}\n", once_each(2))
