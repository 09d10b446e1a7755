"""The real Qwen Code, on what its events alone do not show."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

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
    filtered = job("job-1+safety,at=answer", "--no-telemetry")
    if wrapped:
        filtered = filtered.wrapped()
    done = filtered.supervised(*["--agent", "qwen"] * wrapped)
    assert done.record["failure"]["label"] == "provider-rejected-request"
    assert not list(filtered.cwd.parent.rglob("stopline-*"))


def test_an_answer_cut_at_a_limit_that_the_user_set_is_joined_in_its_json(job):
    cut = job("job-1+output_limit,at=answer,times=1", "--openai-logging", form="array")
    done = cut.supervised(QWEN_CODE_MAX_OUTPUT_TOKENS="100")
    result = json.loads(done.stdout)[-1]
    assert result["result"] == done.record["answer"] == f"Part 1 of the answer. {ANSWER}"
    assert result["stats"]["models"]["test-model"]["tokens"]["prompt"] == 3000
    assert (result["usage"]["input_tokens"], done.record["usage"]["input_tokens"]) == (3000, 3000)
    assert len(list(cut.cwd.glob("logs/openai/*.json"))) == 3


@pytest.fixture
def collector():
    """The variables that send Qwen's telemetry to a server, and what that has received."""
    received = bytearray()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            while size := int(self.rfile.readline(), 16):
                received.extend(self.rfile.read(size + 2))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        settings = {"ENABLED": "true", "OTLP_PROTOCOL": "http", "OTLP_ENDPOINT": url}
        yield {f"QWEN_TELEMETRY_{name}": value for name, value in settings.items()}, received
        server.shutdown()


@pytest.mark.parametrize("wrapped", [False, True], ids=["set before", "set by a wrapper"])
def test_the_users_collector_gets_its_traces_and_a_filter_is_still_seen(job, collector, wrapped):
    (variables, received), filtered = collector, job("job-1+safety,at=answer")
    if wrapped:
        script = " ".join(f"{name}={value}" for name, value in variables.items()) + ' "$@"'
        done = filtered.wrapped(script).supervised("--agent", "qwen")
    else:
        done = filtered.supervised(**variables)
    assert (done.record["failure"]["kind"], b"qwen-code.llm_request" in received) == ("content_filter", True)


def test_a_background_subagents_calls_are_recorded(job, simulator):
    function = {"name": "agent", "arguments": json.dumps({"description": "helper", "prompt": "Do it."})}
    delta = {"tool_calls": [{"index": 0, "id": "kid", "type": "function", "function": function}]}
    frame = {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]}
    reply = simulator.store(f"data: {json.dumps(frame)}\n\n", 200, {"content-type": "text/event-stream"})
    record = job(f"job-1+{reply},times=1").supervised().record
    calls = [(call["input"], call["state"]) for call in record["tool_calls"] if call["descendant"] == "kid"]
    assert (calls, record["descendants"][0]["state"]) == ([("sh ./tool.sh 1", "succeeded")], "succeeded")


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
