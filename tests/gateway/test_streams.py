"""The two SSE streams, on both databases."""

import socket
import threading
from contextlib import ExitStack
from itertools import islice

import psutil
import pytest

from stopline_gateway.journal.entries import StoredEvent
from stopline_gateway.journal.feed import Feed, Topic
from tests.support.gateway import TOKEN, Gateway, bearer, events_in, lines_of, until_end_of
from tests.support.opencode_plays import ANSWER, stalls
from tests.support.programs import eventually


def test_a_runs_stream_is_live_closes_at_its_end_and_equals_a_later_read(gateway, standin):
    go_on = threading.Event()
    run = gateway.submit("opencode", standin.script(stalls(go_on)))["id"]
    live = []
    with gateway.following(f"/v1/runs/{run}/events") as events:
        for event in events:
            live.append(event)
            if event["type"] == "answer":
                go_on.set()
    assert live == gateway.events(run)
    assert (live[0]["type"], live[-1]["type"]) == ("run.queued", "run.ended")
    assert "".join(event.get("text", "") for event in live) == ANSWER
    assert live[-1]["record"] == gateway.record(run)


def test_a_runs_stream_resumes_after_any_event(gateway):
    run = gateway.run("echo")["id"]
    whole = gateway.events(run)
    for place, event in enumerate(whole[:-1], 1):
        with gateway.following(f"/v1/runs/{run}/events", after=event["id"]) as events:
            assert list(events) == whole[place:]
    assert gateway.client.get(f"/v1/runs/{run}/events", params={"after": whole[-1]["id"]}).status_code == 204


def test_the_stream_of_everything_starts_now_and_says_where_that_is(gateway):
    gateway.report()
    head = gateway.get("/v1/runs", limit=1)["last_event"]
    with gateway.client.stream("GET", "/v1/events") as response:
        lines = lines_of(response)
        assert list(islice(lines, 3)) == ["retry: 1000", f"id: {head}", ""]
        gateway.report()
        assert next(events_in(lines))["id"] == head + 1


def test_resuming_joins_the_past_to_the_present_without_gap_or_repeat(gateway):
    head = gateway.get("/v1/runs", limit=1)["last_event"]
    earlier = [gateway.submit("opencode")["id"] for _ in range(10)]
    with gateway.following(after=head) as events:
        for run in earlier:
            gateway.ended(run)
        ids = [event["id"] for event in until_end_of(gateway.run("echo")["id"], events)]
    assert ids == list(range(head + 1, ids[-1] + 1))


def test_an_id_from_another_journal_hides_no_event(gateway):
    with gateway.following(after=10**12) as events:
        run = gateway.report()["id"]
        assert next(events)["run"] == run


def test_answers_can_be_left_out(gateway):
    head = gateway.get("/v1/runs", limit=1)["last_event"]
    gateway.run("echo")
    with gateway.following(after=head, answers="false") as events:
        types = [event["type"] for event in until_end_of(gateway.run("echo")["id"], events)]
    assert (types.count("run.ended"), types.count("answer")) == (2, 0)


@pytest.mark.parametrize("last", ["-1", "x", "9" * 30])
def test_a_last_event_id_that_is_none_of_ours_is_refused(gateway, last):
    assert gateway.client.get("/v1/events", headers={"Last-Event-ID": last}).status_code == 400


async def test_a_subscriber_from_a_replica_that_is_ahead_gets_no_event_twice():
    feed = Feed(head=0, buffer_bytes=1000)
    with feed.subscribe(Topic(), after=2, disconnect=pytest.fail) as subscription:
        feed.publish([StoredEvent(number, 0, "answer", "run", None, "{}", None) for number in (1, 2, 3)])
        feed.heartbeat()
        assert await subscription.take() == b"id: 3\nevent: answer\ndata: {}\n\n: heartbeat\n\n"


def test_a_stream_that_does_not_follow_ends_with_what_has_happened_so_far(gateway):
    run = gateway.submit("hangs")["id"]
    with gateway.following(f"/v1/runs/{run}/events") as events:
        written = next(event for event in events if event["type"] == "answer")
    with gateway.following(f"/v1/runs/{run}/events", follow="false") as events:
        so_far = list(events)
    gateway.client.post(f"/v1/runs/{run}/cancel")
    assert written in so_far
    assert so_far == gateway.events(run)[: len(so_far)]


@pytest.mark.slow
def test_subscribers_that_stop_reading_during_a_replay_hold_little_and_are_dropped(tmp_path):
    with Gateway(tmp_path) as gateway, ExitStack() as sockets:
        for _ in range(120):
            gateway.report(answer="x" * 100_000)
        process = psutil.Process(gateway.pid)
        before = most = process.memory_info().rss
        for _ in range(40):
            stuck = sockets.enter_context(socket.socket())
            stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stuck.connect(("127.0.0.1", gateway.port))
            head = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
            stuck.sendall(f"GET /v1/events?after=0 HTTP/1.1\r\n{head}".encode())

        def all_dropped():
            nonlocal most
            most = max(most, process.memory_info().rss)
            return "stopline_subscribers_dropped_total 40" in gateway.client.get("/metrics").text

        eventually(all_dropped)
        assert most - before < 40 * 2_000_000


def test_a_callers_streams_show_only_its_own_runs_live_and_in_replay(tmp_path, database):
    tokens = {"ONE_TOKEN": "one-4f1c9a7e2b6d8053", "TWO_TOKEN": "two-9d3b5e1a7c4f2086"}
    config = '[agents.echo]\ncommand = ["cat"]\n' + "".join(
        f'[callers.{name}]\ntoken_env = "{name.upper()}_TOKEN"\nagents = ["echo"]\n'
        for name in ("one", "two")
    )
    with Gateway(tmp_path, config, tokens, database) as gateway:

        def run_as(token):
            gateway.client.headers.update(bearer(token))
            return gateway.run("echo")["id"]

        def three_runs():
            return [run_as(token) for token in (TOKEN, tokens["TWO_TOKEN"], tokens["ONE_TOKEN"])]

        *others, replayed = three_runs()
        with gateway.following(after=0) as events:
            seen = until_end_of(replayed, events)
            *_, live = three_runs()
            seen += until_end_of(live, events)
        own = gateway.events(replayed) + gateway.events(live)
        assert seen == own
        assert "answer" in [event["type"] for event in seen]
        assert [gateway.client.get(f"/v1/runs/{run}/events").status_code for run in others] == [404, 404]
