"""Servers that imitate a wire, or HTTP, a little loosely."""

import json
import threading

import pytest

from tests.support.gateway import RELAY_TOKEN
from tests.support.programs import eventually
from tests.support.relay import PATHS, relay_events
from tests.support.relay_frames import CHAT, OVERLOADED, choice
from tests.support.relay_upstream import END, HANG_UP, RESET, chunk, head, reply, stream

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "body",
    [
        "<html>Log in to the network</html>",
        {"code": 500, "msg": "404 NOT_FOUND", "success": False},
        {"choices": None, "base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}},
    ],
)
@pytest.mark.parametrize("wire", PATHS)
def test_a_200_that_holds_no_answer_is_an_http_error(rig, wire, body):
    response = rig.post("brisk", rig.upstream.script(main=[reply(200, body)]), wire)
    assert response.status_code >= 400
    assert "x-stopline-label" in response.headers


def test_a_stream_that_comes_as_a_201_is_read_too(rig):
    opening = head(201, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
    tag = rig.upstream.script(main=[[opening, chunk(CHAT.overloaded), END], stream(CHAT.healthy)])
    assert rig.post("plain", tag).content == CHAT.healthy


def test_an_ending_that_comes_with_a_hang_up_while_the_caller_lags_is_not_lost(rig):
    large, lagging = choice({"content": "a" * (24 << 20)}), threading.Event()  # more than sockets hold
    tag = rig.upstream.script(main=[stream(large, lagging, CHAT.ending, end=HANG_UP)])
    pieces = rig.open("plain", tag).iter_raw()
    first = next(pieces)
    lagging.set()
    assert rig.upstream.seen(tag)[0].over.wait(60)
    rig.gateway.client.get("/healthz")  # the relay gets a turn to see the hang-up
    assert (first + b"".join(pieces)).removeprefix(large) == CHAT.ending


def test_a_credential_in_the_query_is_masked_and_reaches_no_fallback_whatever_its_name(rig):
    query = "api-key=first0secret&subscription-key=second0secret&api-version=1&code=third0secret"
    echo = reply(503, {"error": {"message": "first0secret second0secret third0secret"}})
    tag = rig.upstream.script(main=[echo], local=[echo])
    response = rig.post("pair", tag, f"{PATHS['chat']}?{query}")
    assert [seen.target.partition("?")[2] for seen in rig.upstream.seen(tag)] == [query, "api-version=1"]
    assert "0secret" not in response.text


def test_bytes_that_break_http_are_not_quoted(rig):
    tag = rig.upstream.script(main=[[b"".join(stream(end=b"x private answer\r\n"))]])
    assert rig.post("garbled", tag).status_code == 502
    assert "private" not in str(eventually(lambda: relay_events(rig.gateway, "garbled")))


def test_no_redirect_leads_a_caller_to_take_its_key_to_a_fallback_or_our_token_anywhere(rig):
    moved = reply(308, "", {"location": f"{rig.upstream.origin}/elsewhere"})
    behind_fallback = rig.post("pair", rig.upstream.script(main=[reply(503, "busy")], local=[moved]))
    with_token = rig.post("plain", rig.upstream.script(main=[moved]), key=RELAY_TOKEN)
    assert (behind_fallback.status_code, with_token.status_code) == (503, 308)
    assert "location" not in {*behind_fallback.headers, *with_token.headers}


@pytest.mark.parametrize("end", [END, RESET])
def test_embeddings_are_retried_after_an_error_in_a_200_or_a_cut_at_their_start(rig, end):
    error = json.dumps({"error": OVERLOADED}).encode()
    failure = stream(b"\n ", error, headers={"content-type": "application/json"}, end=end)
    vectors = {"data": [{"embedding": [0.5] * 1000}]}
    tag = rig.upstream.script(main=[failure, reply(200, vectors), reply(200, error)])
    assert rig.post("plain", tag, "/v1/embeddings").json() == vectors
    failed = rig.post("plain", tag, "/v1/embeddings")
    assert (failed.status_code, failed.content) == (503, error)
