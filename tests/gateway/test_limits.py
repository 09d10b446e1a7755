"""Past each limit on load the answer is a quick refusal, and other runs carry on."""

import resource
import socket
import sys

import psutil
import pytest

from tests.support.gateway import TOKEN, Gateway, until_end_of
from tests.support.programs import eventually

CONFIG = """
[limits]
runs = 2
queue = 1
queue_bytes = 1_900_000
body_bytes = 2_000_000
subscribers = 2
subscriber_buffer_bytes = 100_000
[agents.single]
command = ["sleep", "600"]
concurrency = 1
[agents.echo]
command = ["cat"]
"""


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("limited"), CONFIG) as gateway:
        yield gateway


def refusal(response):
    assert int(response.headers["Retry-After"]) > 0
    return response.status_code


@pytest.mark.slow
def test_a_full_queue_refuses_only_the_runs_that_would_wait(limited):
    def start(key):
        return limited.client.post(
            "/v1/runs", json={"agent": "single", "prompt": "x"}, headers={"Idempotency-Key": key}
        )

    running, queued = start("a").json()["id"], start("b").json()["id"]
    assert refusal(start("c")) == 429
    assert start("b").json()["id"] == queued
    assert limited.run("echo")["state"] == "succeeded"
    assert limited.client.post(f"/v1/runs/{queued}/cancel").json()["attempts"] == []

    following = eventually(lambda: start("c").json().get("id"))
    assert limited.record(following)["state"] == "queued"
    limited.client.post(f"/v1/runs/{running}/cancel")
    eventually(lambda: limited.record(following)["state"] == "running")
    limited.client.post(f"/v1/runs/{following}/cancel")


@pytest.mark.slow
def test_prompts_are_measured_in_bytes(limited):
    response = limited.client.post("/v1/runs", json={"agent": "echo", "prompt": "語" * 650_000})
    assert refusal(response) == 429
    assert "limits.queue_bytes" in response.text


@pytest.mark.slow
def test_a_body_past_the_limit_is_refused_however_it_is_sent(limited):
    assert refusal(limited.client.post("/v1/runs", content=b" " * 2_000_001)) == 413
    assert refusal(limited.client.post("/v1/runs", content=iter([b" " * 1_000_001] * 2))) == 413
    assert (
        limited.client.post("/v1/runs", content=b"x", headers={"Content-Encoding": "gzip"}).status_code == 415
    )


@pytest.mark.slow
def test_a_subscriber_past_the_limit_is_refused_until_one_leaves(limited):
    def status():
        with limited.client.stream("GET", "/v1/events") as response:
            return response.status_code

    with limited.following(), limited.following():
        assert refusal(limited.client.get("/v1/events")) == 503
    eventually(lambda: status() == 200)


@pytest.mark.slow
def test_a_subscriber_that_stops_reading_is_dropped_and_can_resume(limited):
    head = limited.get("/v1/runs", limit=1)["last_event"]
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stuck.connect(("127.0.0.1", limited.port))
        stuck.sendall(
            f"GET /v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
        )

        def dropped_after_another_run():
            assert limited.run("echo", "x" * 1_000_000)["state"] == "succeeded"
            return "stopline_subscribers_dropped_total 1" in limited.client.get("/metrics").text

        eventually(dropped_after_another_run)
    with limited.following(after=head) as events:
        ids = [event["id"] for event in until_end_of(limited.report()["id"], events)]
    assert ids == list(range(head + 1, ids[-1] + 1))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sets another process's limits")
def test_out_of_descriptors_runs_wait(tmp_path):
    with Gateway(tmp_path, '[agents.naps]\ncommand = ["sh", "-c", "sleep 0.2; cat"]') as gateway:
        gateway.run("naps")
        gateway.post("/v1/agents/naps/pause")
        runs = [gateway.submit("naps")["id"] for _ in range(60)]
        most = psutil.Process(gateway.pid).num_fds() + 50
        resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, (most, most))
        gateway.post("/v1/agents/naps/unpause")
        assert {(run["answer"], len(run["attempts"])) for run in map(gateway.ended, runs)} == {("hello", 1)}
