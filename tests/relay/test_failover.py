"""Hold, retry, fallback and broken streams, through a real gateway."""

import asyncio
import json
import threading
import time

import aiohttp
import httpx
import pytest

from tests.support.gateway import RELAY_TOKEN, Gateway
from tests.support.programs import eventually
from tests.support.relay import PATHS, REQUEST, RelayJudge, built_ins_at, relay_events
from tests.support.relay_frames import BAD_KEY, CHAT, FRAMES, OVERLOADED, QUOTA, candidate, choice, frame
from tests.support.relay_upstream import HANG, RESET, reply, stream

pytestmark = pytest.mark.slow
HEALTHY = stream(CHAT.healthy)
BUSY = reply(503, {"error": OVERLOADED})
SPENT = reply(429, QUOTA)
TRUSTED = {"x-stopline-token": RELAY_TOKEN}


@pytest.mark.parametrize(
    "failure",
    [
        BUSY,
        [RESET],
        stream(CHAT.preamble, CHAT.overloaded),
        stream(CHAT.preamble, CHAT.content[:20]),
        stream(CHAT.preamble, end=RESET),
        reply(200, {"error": OVERLOADED}),
        reply(502, "<html>Bad Gateway</html>", {"content-type": "text/html"}),
        [b"this is not HTTP\r\n\r\n"],
    ],
)
def test_a_failure_before_content_is_invisible(rig, failure):
    tag = rig.upstream.script(main=[failure, HEALTHY])
    assert rig.post("plain", tag).content == CHAT.healthy
    first, second = rig.upstream.seen(tag)
    assert first.body == second.body


def test_after_two_retries_the_caller_gets_the_providers_own_error(rig):
    tag = rig.upstream.script(main=[reply(503, {"error": OVERLOADED}, {"x-request-id": "r1"})])
    response = rig.post("plain", tag)
    assert (response.status_code, response.json(), len(rig.upstream.seen(tag))) == (
        503,
        {"error": OVERLOADED},
        3,
    )
    assert (response.headers["x-stopline-label"], response.headers["x-request-id"]) == (
        "provider-unavailable",
        "r1",
    )
    assert "x-should-retry" not in response.headers


def test_a_long_wait_is_left_to_the_caller(rig):
    tag = rig.upstream.script(main=[reply(429, {}, {"retry-after": "30"})])
    assert rig.post("plain", tag).headers["retry-after"] == "30"
    assert len(rig.upstream.seen(tag)) == 1


@pytest.mark.parametrize(
    ("failure", "status", "label", "should_retry"),
    [
        (SPENT, 429, "provider-quota-exceeded", "false"),
        (stream(CHAT.preamble, frame(QUOTA)), 429, "provider-quota-exceeded", "false"),
        (reply(200, BAD_KEY), 401, "provider-auth", None),
        (reply(401, BAD_KEY, {"x-should-retry": "false"}), 401, "provider-auth", None),
        (reply(403, QUOTA), 403, "provider-quota-exceeded", None),
        (reply(400, {"error": {"message": "no"}}), 400, "provider-rejected-request", "false"),
        (stream(frame({"error": {"message": "who knows"}})), 502, "unclassified", None),
        (stream(frame({"error": {"message": "no auth available"}})), 502, "provider-auth", None),
    ],
)
def test_an_error_says_what_it_is_and_whether_a_retry_is_hopeless(rig, failure, status, label, should_retry):
    tag = rig.upstream.script(main=[failure])
    response = rig.post("plain", tag)
    assert (response.status_code, response.headers["x-stopline-label"]) == (status, label)
    assert response.headers.get("x-should-retry") == should_retry
    assert (response.headers["content-type"], len(rig.upstream.seen(tag))) == ("application/json", 1)
    assert response.json()["error"]["message"]


def test_an_upstream_that_is_down_is_a_502_in_the_wires_shape(rig):
    response = rig.post("down", "x", "messages")
    assert (response.status_code, response.json()["type"]) == (502, "error")
    assert "upstream down" in response.json()["error"]["message"]


@pytest.mark.parametrize("wire", FRAMES)
def test_after_content_an_error_frame_is_passed_on_and_nothing_is_replayed(rig, wire):
    frames = FRAMES[wire]
    sent = frames.preamble + frames.content + frames.overloaded
    tag = rig.upstream.script(main=[stream(sent + frames.ending)])
    assert rig.cut("pair", tag, wire) == sent
    assert rig.upstream.places(tag) == ["main"]


@pytest.mark.parametrize("wire", FRAMES)
def test_half_a_frame_is_dropped_so_that_the_error_frame_can_be_read(rig, wire):
    content = FRAMES[wire].content
    tag = rig.upstream.script(main=[stream(content, content[:-9])])
    received = rig.cut("plain", tag, wire)
    assert received.startswith(content)
    assert "was cut short" in json.loads(received[len(content) :].partition(b"data: ")[2])["error"]["message"]


def test_a_cut_array_gets_an_error_element_and_no_closing_bracket(rig):
    first = b"[" + json.dumps(candidate("a")).encode()
    tag = rig.upstream.script(main=[stream(first, b',{"cand', headers={"content-type": "application/json"})])
    received = rig.cut("plain", tag, "/v1beta/models/m:streamGenerateContent")
    assert [list(element) for element in json.loads(received + b"]")] == [["candidates"], ["error"]]


@pytest.mark.parametrize("end", [RESET, HANG])
def test_whatever_follows_a_finish_reason_the_stream_is_whole(rig, end):
    sent, received = CHAT.content + choice({}, "stop"), threading.Event()
    response = rig.open("brisk", rig.upstream.script(main=[stream(sent, received, end=end)]))
    received.set()
    assert response.read() == sent


def test_the_preamble_is_let_go_when_the_hold_runs_out_and_then_nothing_is_replayed(rig):
    released = threading.Event()
    response = rig.open("brisk", rig.upstream.script(main=[stream(CHAT.preamble, released, CHAT.overloaded)]))
    pieces = response.iter_raw()
    assert (response.status_code, next(pieces)) == (200, CHAT.preamble)
    released.set()
    assert next(pieces) == CHAT.overloaded


def test_silence_before_any_response_is_a_504(rig):
    response = rig.post("brisk", rig.upstream.script(main=[[HANG]]))
    assert (response.status_code, "stalled" in response.text) == (504, True)


def test_a_stream_that_keeps_making_progress_outlasts_the_stall_limit(rig, simulator):
    url = rig.simulated(simulator.url("tokens-30-60"), "impatient")
    assert rig.client.post(f"{url}/v1/chat/completions", json=REQUEST).content.endswith(b"[DONE]\n\n")


def test_a_fallback_gets_its_own_key_and_model_and_nothing_of_the_callers(rig):
    tag = rig.upstream.script(main=[SPENT], backup=[HEALTHY])
    headers = {**TRUSTED, "openai-organization": "org-caller", "x-custom-auth": "caller"}
    response = rig.post("main", tag, "/v1/chat/completions?key=caller2&a=b", key="caller", headers=headers)
    assert response.content == CHAT.healthy
    main, backup = rig.upstream.seen(tag)
    assert (main.headers["authorization"], backup.headers["authorization"]) == (
        "Bearer caller",
        f"Bearer {rig.stored_key}",
    )
    assert (json.loads(backup.body), backup.target) == (
        {**REQUEST, "model": "another-model"},
        "/v1/chat/completions?a=b",
    )
    assert "caller" not in str(backup.headers)
    assert RELAY_TOKEN not in str([main, backup])


def test_geminis_fallback_model_goes_into_the_path(rig):
    tag = rig.upstream.script(main=[SPENT], backup=[stream(FRAMES["gemini"].healthy)])
    assert rig.post("main", tag, "gemini", headers=TRUSTED).status_code == 200
    backup = rig.upstream.seen(tag)[1]
    assert backup.target == "/v1beta/models/another-model:streamGenerateContent?alt=sse"
    assert backup.headers["x-goog-api-key"] == rig.stored_key


def test_without_a_token_a_fallback_with_a_stored_key_is_passed_over(rig):
    tag = rig.upstream.script(main=[SPENT], backup=[HEALTHY], local=[HEALTHY])
    assert rig.post("main", tag).content == CHAT.healthy
    assert rig.upstream.places(tag) == ["main", "local"]
    assert "authorization" not in rig.upstream.seen(tag)[1].headers


def test_the_operator_learns_that_a_fallback_was_passed_over(simulator, tmp_path):
    config = built_ins_at(simulator.url("ok")) + (
        f'[upstreams.main]\nurl = "{simulator.url("quota")}"\nfallback = ["backup"]\n'
        f'[upstreams.backup]\nurl = "{simulator.url("ok")}"\napi_key_env = "BACKUP_KEY"\n'
    )
    with Gateway(tmp_path, config, {"BACKUP_KEY": "dummy-backup-key"}) as gateway:
        url = f"{gateway.url}/relay/main/v1/chat/completions"
        assert httpx.post(url, json=REQUEST, timeout=60, trust_env=False).status_code == 429
        [event] = eventually(lambda: relay_events(gateway, "main"))
    assert "the caller sent no token" in event["failure"]["detail"]


@pytest.mark.parametrize("code", ["unknown_parameter", "context_length_exceeded", "content_filter"])
def test_a_rejected_or_oversized_request_never_goes_to_a_fallback(rig, code):
    tag = rig.upstream.script(main=[reply(400, {"error": {"code": code}})], local=[HEALTHY])
    assert (rig.post("pair", tag).status_code, rig.upstream.places(tag)) == (400, ["main"])


@pytest.mark.parametrize(
    ("main", "local", "status", "should_retry"),
    [
        (BUSY, reply(401, BAD_KEY), 503, None),
        ([RESET], reply(401, BAD_KEY), 502, None),
        (SPENT, BUSY, 503, None),
        (SPENT, [RESET], 429, None),
        (SPENT, reply(402, {}), 429, "false"),
    ],
)
def test_when_all_fail_the_caller_is_never_told_to_give_up_in_vain(rig, main, local, status, should_retry):
    response = rig.post("pair", rig.upstream.script(main=[main], local=[local]))
    assert (response.status_code, response.headers.get("x-should-retry")) == (status, should_retry)


def test_an_upstream_with_a_spent_key_is_tried_last_for_that_key_but_never_refused(rig):
    rejected = reply(400, {"error": {"code": "context_length_exceeded"}})
    tag = rig.upstream.script(main=[SPENT, HEALTHY], local=[HEALTHY, HEALTHY, rejected])
    for key in ("spent", "spent", "other", "spent", "spent"):
        assert rig.post("pair", tag, key=key + tag).status_code == 200
    assert rig.upstream.places(tag) == ["main", "local", "local", "main", "local", "main", "main"]


@pytest.mark.parametrize(
    ("failure", "tries"), [(BUSY, 2), (stream(CHAT.preamble, CHAT.overloaded), 1), ([RESET], 1)]
)
def test_provider_side_tools_are_replayed_only_if_the_request_was_turned_away(rig, failure, tries):
    tag = rig.upstream.script(main=[failure, HEALTHY], local=[HEALTHY])
    response = rig.post("main", tag, json={**REQUEST, "web_search_options": {}})
    assert (rig.upstream.places(tag), response.is_success) == (["main"] * tries, tries == 2)


async def test_an_outage_causes_neither_a_storm_of_retries_nor_one_of_journal_entries(rig):
    tag = rig.upstream.script(main=[BUSY])
    url = f"{rig.gateway.url}/relay/storm/{tag}{PATHS['chat']}"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=50)) as session:

        async def status():
            async with session.post(url, json=REQUEST) as response:
                return response.status

        started = time.monotonic()
        assert set(await asyncio.gather(*(status() for _ in range(200)))) == {503}
    tries = len(rig.upstream.seen(tag))
    assert 200 < tries <= 250 + time.monotonic() - started  # the budget, which regains one a second
    eventually(lambda: sum(event["count"] for event in relay_events(rig.gateway, "storm")) == tries)
    assert len(relay_events(rig.gateway, "storm")) < 30


def test_the_journal_tells_each_failure_what_was_done_and_the_recovery(rig):
    tag = rig.upstream.script(main=[BUSY, stream(CHAT.content), HEALTHY])
    rig.cut("watched", tag)
    rig.post("watched", tag)
    eventually(lambda: relay_events(rig.gateway, "watched", "relay.recovered"))
    told = [(e["failure"]["kind"], e["remedy"], e["status"]) for e in relay_events(rig.gateway, "watched")]
    assert told == [("overloaded", "retry", 503), ("truncated", "cut", 200)]


def test_the_relay_reaches_the_verdict_that_the_api_gives(tmp_path):
    with RelayJudge(tmp_path, cases=2) as judge:
        for status, headers in [(429, {"retry-after": "7200"}), (None, {})]:
            asked = {"payload": {"error": OVERLOADED}, "status": status, "headers": headers}
            expected = judge.gateway.client.post("/v1/classify", json=asked).json()
            assert judge.verdict(asked["payload"], status, headers) == expected
