"""The simulator as any HTTP client sees it."""

import json
import signal
import socket
import subprocess

import httpx
import pytest

from stopline.simulator import request_log, serving
from stopline.simulator.scenarios import FORMS
from stopline.simulator.scripts import ANSWER, COMPOSED, SCRIPTS
from tests.support.programs import ROOT, eventually, program

GEMINI = "/v1beta/models/m:streamGenerateContent"
STREAMS = ["/v1/messages", "/v1/chat/completions", "/v1/responses", f"{GEMINI}?alt=sse", GEMINI]
ASK = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def served(simulator, url):
    return [entry["served"] for entry in simulator.requests(url)]


def test_a_counted_fault_passes_for_each_tag_on_its_own(simulator, http):
    first, second = simulator.url("overloaded-x2"), simulator.url("overloaded-x2")
    statuses = [
        http.post(f"{url}/v1/messages", json=ASK).status_code for url in (first, first, second, first)
    ]
    assert statuses == [529, 529, 529, 200]
    assert served(simulator, first) == ["overloaded", "overloaded", "ok"]


@pytest.mark.parametrize("path", STREAMS)
def test_the_same_request_gets_the_same_bytes(simulator, http, path):
    first, second = (http.post(simulator.url("ok") + path, json=ASK).content for _ in range(2))
    assert b"42." in first
    assert first == second


def test_gemini_streams_a_json_array_unless_asked_for_sse(simulator, http):
    def stream(scenario):
        return http.post(simulator.url(scenario) + GEMINI, json={"contents": []})

    whole = stream("ok")
    assert whole.headers["content-type"] == "application/json"
    assert "".join(chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in whole.json()) == ANSWER
    assert stream("inband_mid").json()[-1]["error"]["status"] == "UNAVAILABLE"
    assert len(json.loads(stream("truncated").text + "]")) == 2


@pytest.mark.parametrize("path", STREAMS)
def test_an_error_can_come_with_status_200(simulator, http, path):
    response = http.post(simulator.url("error_200") + path, json=ASK)
    assert response.status_code == 200
    assert "overloaded" in response.json()["error"]["message"].lower()


@pytest.mark.parametrize(("scenario", "content"), [("stall_first", False), ("stall", True)])
def test_a_stall_lasts_until_the_client_leaves(simulator, http, scenario, content):
    url = simulator.url(scenario)
    with http.stream("POST", f"{url}/v1/messages", json=ASK) as response:
        lines = response.iter_lines()
        next(line for line in lines if ("answer" if content else "message_start") in line)
        assert simulator.requests(url)[0]["ended_at"] is None
    assert eventually(lambda: simulator.requests(url)[0]["ended_at"])


@pytest.mark.parametrize(
    ("path", "ping"), [("/v1/messages", "event: ping"), ("/v1/responses", ": keep-alive")]
)
def test_pings_follow_some_content(simulator, http, path, ping):
    with http.stream("POST", simulator.url("pings") + path, json=ASK) as response:
        lines = response.iter_lines()
        assert any("answer" in line for line in lines)
        assert [next(line for line in lines if line.startswith(("event:", ":"))) for _ in range(2)] == [
            ping,
            ping,
        ]


def test_a_plans_reset_is_announced_in_headers(simulator, http):
    assert (
        http.post(simulator.url("usage_limit") + "/v1/messages", json=ASK).headers["retry-after"] == "18000"
    )


def test_only_the_subagent_meets_a_childs_fault(simulator, http):
    url = simulator.url("child+tool+auth-x1")
    tools = [{"name": "task"}, {"name": "bash"}]

    def ask(*contents):
        messages = [{"role": "user", "content": content} for content in contents]
        return http.post(f"{url}/v1/messages", json={"tools": tools, "messages": messages}).json()

    [errand] = ask("Hi")["content"]
    [shell] = ask(errand["input"]["prompt"])["content"]
    assert ask(errand["input"]["prompt"], [shell])["error"]["type"] == "authentication_error"
    assert ask("Hi", [errand])["content"][0]["text"] == ANSWER
    assert served(simulator, url) == ["subagent_call", "tool_call", "auth", "ok"]


def test_side_requests_and_load_are_not_logged(simulator, http):
    url = simulator.url("tokens-100")
    assert http.post(f"{url}/v1/messages/count_tokens", json=ASK).json()["input_tokens"]
    assert http.post(f"{url}/v1/messages", json=ASK).text.count('"word') == 100
    assert simulator.requests(url) == []


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/s/tool+nope/t/v1/messages", b"{}", 400, "no scenario 'tool+nope'"),
        ("/s/tokens-99999999999/t/v1/messages", b"{}", 400, "no scenario"),
        ("/s/ok/t/v1/messages", b"{", 400, "not JSON"),
        ("/s/ok/t/v1/messages", b"[]", 400, "not a JSON object"),
        ("/s/tool+ok/t/v1/messages", b'{"model":%b}' % (b"[" * 500 + b"]" * 500), 400, "nested too deeply"),
        ("/v1/messages", b"{}", 404, "/s/SCENARIO/TAG"),
    ],
    ids=range(6),
)
def test_a_bad_request_is_told_the_cause(simulator, http, path, body, status, cause):
    response = http.post(simulator.origin + path, content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_the_index_and_the_manual_list_every_scenario(simulator, http):
    index, manual = http.get(simulator.origin).text, (ROOT / "docs/simulator.md").read_text()
    for name in [*SCRIPTS, *COMPOSED, *FORMS]:
        assert f"\n{name} " in index
        assert f"`{name}`" in manual


async def test_the_log_masks_keys_by_default():
    async with serving() as origin, httpx.AsyncClient(base_url=origin, trust_env=False) as client:
        headers = {"X-Api-Key": "hush", "Authorization": "Bearer hush", "X-Other": "shown"}
        await client.post("/s/ok/t/v1/messages?key=hush", json=ASK, headers=headers)
        log = await client.get("/log/t")
    assert "hush" not in log.text
    assert log.json()[0]["headers"]["x-other"] == "shown"


def test_the_log_forgets_the_oldest_requests_and_tags():
    log = request_log.RequestLog()
    for number in range(20):
        log.add("tag", {"number": number, "padding": "x" * (request_log.MAX_LOG_BYTES // 4)})
    assert [entry["number"] for entry in log.entries("tag")] == [17, 18, 19]

    for number in range(request_log.MAX_COUNTS + 1):
        log.count_play(str(number), 0)
    assert (log.count_play("1", 5), log.count_play("0", 5)) == ((2, 0), (1, 5))


@pytest.mark.slow
def test_the_command_serves_until_a_signal_even_with_a_stream_open(http):
    command = [program("stopline"), "simulate", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            base = next(word for word in process.stdout.readline().split() if "SCENARIO" in word)
            with http.stream(
                "POST", base.replace("SCENARIO", "stall").rstrip(";") + "/v1/messages", json=ASK
            ):
                process.send_signal(signal.SIGINT)
                assert process.wait(timeout=60) == 0
            assert process.stderr.read() == ""
        finally:
            process.kill()


@pytest.mark.slow
def test_the_command_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run(
            [program("stopline"), "simulate", "--port", port], capture_output=True, text=True
        )
    assert done.returncode == 1
    assert f"cannot listen on port {port}: Address already in use" in done.stderr
