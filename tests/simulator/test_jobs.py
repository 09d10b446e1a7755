"""Jobs of several steps, and the faults that they meet."""

import json

import httpx
import pytest

from stopline import classify_provider_failure, terminal_signal_from_payload
from stopline.simulator.conversation import Conversation
from stopline.simulator.director import Asked, choose
from stopline.simulator.request_log import RequestLog
from stopline.simulator.scenarios import parse_scenario

GEMINI = "/v1beta/models/m:streamGenerateContent?alt=sse"
WIRES = ["/v1/messages", "/v1/chat/completions", "/v1/responses", GEMINI]


def body(*said):
    return {"stream": True, "tools": [{"name": "bash"}], "messages": [{"content": text} for text in said]}


class Client:
    """An agent that keeps every call in its conversation, and asks again after a fault."""

    def __init__(self, scenario):
        self.scenario, self.log, self.said = parse_scenario(scenario), RequestLog(), []

    def ask(self, now=0, key="dummy", model="m"):
        served = choose(
            self.scenario, Asked("tag", Conversation(body(*self.said)), key, model, now), self.log
        )
        if served.script.call:
            self.said.append(served.script.call.encoded)
        return served

    def trail(self, requests, **options):
        return " ".join(
            f"{served.name}:{served.step}" for served in (self.ask(**options) for _ in range(requests))
        )


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.mark.parametrize(
    ("scenario", "trail"),
    [
        ("job-0", "ok:1"),
        ("job-2", "tool_call:1 tool_call:2 ok:3 ok:3"),
        ("job-2+auth,at=2,times=2", "tool_call:1 auth:2 auth:2 tool_call:2 ok:3"),
        ("job-1+auth,at=answer", "tool_call:1 auth:2 auth:2"),
        ("job-1+server-x1,at=each", "server:1 tool_call:1 server:2 ok:2"),
        ("job-1+server-x1+reset-x1,at=2+empty-x1,at=2", "server:1 tool_call:1 reset:2 empty:2 ok:2"),
        ("job-1+quota,key=other+model,model=big+auth,unless_model=m", "tool_call:1 ok:2"),
        ("job-1+quota,key=dummy", "quota:1"),
        ("job-1+model,model=m", "model:1"),
    ],
)
def test_a_fault_meets_the_requests_that_it_names(scenario, trail):
    assert Client(scenario).trail(trail.count(":")) == trail


def test_a_lost_transcript_repeats_a_step():
    client = Client("job-3")
    client.trail(2)
    client.said.pop()
    assert json.loads(client.ask().script.call.encoded)["command"] == "sh ./tool.sh 2"


def test_a_timed_fault_starts_when_it_is_first_met_and_counts_its_wait_down():
    client = Client("job-1+rate_limit,at=2,wait=30")
    client.ask(now=1)
    assert [client.ask(now).script.wait for now in (100, 120)] == [30, 10]
    assert client.ask(now=130).name == "ok"


@pytest.mark.parametrize(("name", "when_told"), [("loop", "tool_call"), ("endless_loop", "endless_loop")])
def test_a_loop_goes_round_until_the_model_is_told(name, when_told):
    client = Client(f"job-1+{name},cycle=2")
    client.said.append("Fix the loop in main.py")
    commands = [client.ask().script.call.arguments["command"] for _ in range(3)]
    assert commands == ["echo again-1", "echo again-2", "echo again-1"]
    client.said.append("You are repeating yourself.")
    assert client.ask().name == when_told


def test_bad_calls_end_when_the_model_is_told():
    client = Client("job-1+bad_call_loop")
    assert client.trail(2) == "bad_call_loop:1 bad_call_loop:1"
    client.said.append("That is a loop.")
    assert client.trail(1) == "tool_call:1"


def test_an_answer_goes_on_from_the_part_that_the_conversation_holds():
    client = Client("output_limit")
    client.said.append(client.ask().script.text)
    assert client.ask().script.text == "Part 2 of the answer. "


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("name", ["rate_limit", "usage_limit", "overloaded"])
def test_each_vendor_announces_the_wait(simulator, http, wire, name):
    response = http.post(simulator.url(f"{name},wait=45,times=1") + wire, json=body())
    signal = terminal_signal_from_payload(
        response.content, status=response.status_code, headers=response.headers
    )
    assert classify_provider_failure(signal).retry_after == pytest.approx(45, abs=5)


@pytest.mark.parametrize("wire", WIRES)
def test_a_stored_payload_is_played_as_a_response_or_as_a_frame(simulator, http, wire):
    whole = simulator.store("Go away", 418, {"Retry-After": 3, "Content-Length": "1"})
    url = simulator.url(f"job-1+{whole},times=1+{simulator.store({'error': 'broke'})},times=1") + wire
    first, second, third = (http.post(url, json=body()) for _ in range(3))
    assert (first.status_code, first.text, first.headers["retry-after"]) == (418, "Go away", "3")
    assert second.text.endswith('data: {"error":"broke"}\n\n')
    assert "sh ./tool.sh 1" in third.text


@pytest.mark.parametrize(
    "payload", [{"status": 99}, {"headers": {"a": "b\r\nc: d"}}, {"body": "x" * (1 << 20)}]
)
def test_a_payload_that_cannot_be_played_is_refused(simulator, http, payload):
    assert http.put(f"{simulator.origin}/payload/bad", json=payload).status_code == 400


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [("job-2+auth,at=4", "from 1 to 3"), ("auth,when=1", "these options"), ("job-2+", "no scenario")],
)
def test_a_mistyped_scenario_is_told_the_cause(scenario, cause):
    with pytest.raises(ValueError, match=cause):
        parse_scenario(scenario)
