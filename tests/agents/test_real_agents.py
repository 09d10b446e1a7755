"""Every real agent under `stopline run`, against the simulator."""

import json
import signal
import uuid
from itertools import zip_longest

import psutil
import pytest

from tests.support.agents import AGENTS, FORMS, launch
from tests.support.programs import eventually, processes_in

pytestmark = pytest.mark.slow
ANSWER = "The answer is 42.\n"
DECOYS = {
    "decoy_api_error": "API Error: 404 Not Found",
    "decoy_quota": "Usage limit reached. Model not found: x. 429 insufficient_quota",
    "decoy_json": '{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}',
}
ONCE = ("--attempts", "1")


@pytest.mark.parametrize(
    ("agent", "scenario"), [("claude", "usage_limit"), ("codex", "quota"), ("gemini", "inband_quota")]
)
def test_the_tap_learns_what_the_agent_does_not_tell(start, agent, scenario):
    done = start(agent, scenario, "--tap", *ONCE).finish()
    assert (done.code, done.record["failure"]["evidence"]) == (69, "structured")


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_empty_answer_fails(start, agent):
    done = start(agent, "empty", *ONCE).finish()
    assert (done.code, done.record["failure"]["kind"]) == (75, "empty")


def outline(stdout, form):
    """What two runs of one command have in common."""
    if form == "text":
        return stdout
    if form == "object":
        fields = json.loads(stdout)
        return list(fields), fields.get("result") or fields["response"]
    events = json.loads(stdout) if form == "array" else map(json.loads, stdout.splitlines())
    return [event["type"] for event in events]


@pytest.mark.parametrize("agent", AGENTS)
def test_decoy_answers_succeed_and_stdout_is_the_bare_agents(start, simulator, tmp_path, agent):
    for (decoy, answer), form in zip_longest(DECOYS.items(), FORMS[agent]):
        run = start(agent, decoy, form=form or "text")
        bare = launch(agent, simulator.url(decoy), tmp_path / form, form=form).bare().stdout if form else None
        done = run.finish()
        assert (done.code, done.record["answer"]) == (0, answer)
        assert outline(done.stdout, form or "text") == (outline(bare, form) if form else f"{answer}\n")


def test_a_stall_ends_as_timed_out_and_two_rate_limits_then_an_answer_succeed(start):
    """Both do little but wait, so they share that time."""

    def stall(agent):
        for limit in ("15s", "60s"):  # an agent's start is silent too, and on a busy machine it is long
            run = start(agent, "stall", "--inactivity", limit)
            eventually(lambda run=run: run.requests or run.action.process.poll() is not None, 120)
            if run.requests:
                break
        return run

    stalled = {agent: stall(agent) for agent in AGENTS}
    throttled = {agent: start(agent, "rate_limit-x2") for agent in AGENTS}
    for agent, run in stalled.items():
        assert (run.finish().code, len(run.requests)) == (124, 1), agent
        assert not processes_in(run.job.cwd), agent
        eventually(lambda run=run: run.requests[0]["ended_at"])
    for agent, run in throttled.items():
        done = run.finish()
        assert (done.code, done.stdout, len(run.requests)) == (0, ANSWER, 3), agent


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_failure_after_a_tool_is_resumed_and_the_tool_runs_once(start, agent):
    run = start(agent, "tool+server-x1", tools=True, retries=False, prompt=None, stdin="What is the answer?")
    done = run.finish()
    assert (done.code, done.stdout, run.job.tool_runs()) == (0, ANSWER, 1)
    assert [attempt["decision"] for attempt in done.record["attempts"]] == ["resume", "done"]


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_a_failed_first_request_starts_afresh_even_with_a_chosen_session_id(start, agent):
    done = start(agent, "server-x1", options=["--session-id", str(uuid.uuid4())], retries=False).finish()
    assert [attempt["decision"] for attempt in done.record["attempts"]] == ["retry", "done"]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_cancel_during_a_tool_leaves_nothing_running(start, agent):
    run = start(agent, "tool+ok", tools=True, tool="touch started; sleep 600\n")
    eventually((run.job.cwd / "started").exists, 120)
    tree = psutil.Process(run.action.process.pid).children(recursive=True)
    run.action.process.send_signal(signal.SIGTERM)
    assert run.finish().code == 143
    assert [p for p in tree if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []


def test_what_is_no_run_just_runs(start):
    done = start("claude", "ok", options=["--version"]).finish()
    assert (done.code, done.record["agent"]) == (0, "text")
    assert done.stdout.endswith("(Claude Code)\n")
