"""Health, key pools, stored state and limits on stored keys, through a real gateway."""

import gzip
import json
import threading
import uuid

import pytest

from tests.support.gateway import RELAY_TOKEN
from tests.support.relay import REQUEST
from tests.support.relay_frames import BAD_KEY, CHAT, FRAMES, OVERLOADED, QUOTA, choice, named
from tests.support.relay_upstream import HANG, RESET, reply, stream

pytestmark = pytest.mark.slow
HEALTHY = stream(CHAT.healthy)
BUSY = reply(503, {"error": OVERLOADED})
SPENT = reply(429, QUOTA)
TRUSTED = {"x-stopline-token": RELAY_TOKEN}


def keys_used(rig, tag):
    """The first word of each try's key, or its place if it had none."""
    return [
        seen.headers.get("authorization", f" {seen.place}").split(" ")[1].split("0")[0]
        for seen in rig.upstream.seen(tag)
    ]


def answer(id):
    return stream(FRAMES["responses"].content, named("response.completed", response={"id": id}))


def test_a_retry_that_needs_a_pause_comes_after_a_healthy_fallback(rig):
    tag = rig.upstream.script(main=[BUSY, BUSY, HEALTHY], local=[BUSY])
    assert rig.post("main", tag).content == CHAT.healthy
    assert rig.upstream.places(tag) == ["main", "main", "local", "main"]


def test_after_a_few_failures_requests_go_straight_to_the_fallback_and_say_so(rig):
    tag = rig.upstream.script(main=[BUSY], local=[HEALTHY])
    responses = [rig.post("main", tag) for _ in range(6)]
    assert {response.content for response in responses} == {CHAT.healthy}
    assert [response.headers["x-stopline-tries"] for response in responses] == ["3", "2", "2", "1", "1", "1"]
    assert {response.headers["x-stopline-upstream"] for response in responses} == {"local"}
    story = rig.gateway.get(f"/v1/relay/requests/{responses[-1].headers['x-stopline-request-id']}")
    assert "main was skipped, since it had lately failed as provider-unavailable." in story["notes"]


def test_an_announced_wait_sends_a_request_on_at_once_and_back_if_the_fallback_fails(rig):
    throttled = reply(429, {}, {"retry-after": "1"})
    tag = rig.upstream.script(main=[throttled, HEALTHY], local=[BUSY])
    assert rig.post("main", tag).content == CHAT.healthy
    assert rig.upstream.places(tag) == ["main", "local", "main"]


def test_a_caller_stays_on_a_key_until_it_fails_and_then_on_the_next(rig):
    tag = rig.upstream.script(main=[HEALTHY, SPENT, HEALTHY])
    for model in (tag, tag, f"{tag}-other"):
        assert rig.post("pool", tag, key=tag, headers=TRUSTED, json=REQUEST | {"model": model}).is_success
    assert keys_used(rig, tag) == ["first", "first", "second", "second"]


def test_an_outage_does_not_go_through_every_key_before_the_fallback(rig):
    tag = rig.upstream.script(main=[BUSY, HEALTHY], local=[BUSY])
    assert rig.post("pool", tag, headers=TRUSTED).is_success
    assert keys_used(rig, tag) == ["first", "local", "second"]


def test_one_callers_bad_organization_counts_against_no_other_caller(rig):
    tag = rig.upstream.script(main=[reply(401, BAD_KEY), HEALTHY])
    for headers in ({"OpenAI-Organization": tag}, {}):
        assert rig.post("pool", tag, key=RELAY_TOKEN, headers=headers).is_success
    assert keys_used(rig, tag) == ["first", "second", "first"]


def rejected(status, message, code=None):
    return reply(status, {"error": {"type": "invalid_request_error", "code": code, "message": message}})


@pytest.mark.parametrize(
    ("wire", "fields", "error"),
    [
        ("gemini", {"cachedContent": "c"}, reply(403, {"error": {"status": "PERMISSION_DENIED"}})),
        ("messages", {"mcp_servers": [{}]}, rejected(400, "Authentication error with the MCP server.")),
    ],
)
def test_one_callers_missing_file_or_bad_tool_token_counts_against_no_key(rig, wire, fields, error):
    tag = rig.upstream.script(main=[error], local=[error])
    for fields_sent in (fields, fields, fields, {}):
        before = len(rig.upstream.seen(tag))
        rig.post("pool", tag, wire, key=RELAY_TOKEN, json={"model": tag} | fields_sent)
    assert "first0pool0secret" in rig.upstream.seen(tag)[before].headers.values()


@pytest.mark.parametrize(
    ("message", "words", "next_key"),
    [
        ("Invalid value: '{}'. Supported values are: 'user'", "invalid api key", "first"),
        ("Unrecognized request argument supplied: {}", "Rate limit. Retry after 200 seconds", "first"),
        ("Your credit balance is too low to use '{}'.", "some words", "second"),
    ],
)
def test_a_callers_words_in_a_rejection_count_against_no_key(rig, message, words, next_key):
    error = rejected(400, message.format(words))
    tag = rig.upstream.script(main=[error, HEALTHY], local=[HEALTHY])
    rig.post("pool", tag, headers=TRUSTED, json={"model": tag, "messages": [{"role": words}]})
    assert rig.post("pool", tag, headers=TRUSTED).is_success
    assert keys_used(rig, tag)[-1] == next_key


FOREIGN = [
    rejected(400, "The encrypted content gAAA could not be verified.", "invalid_encrypted_content"),
    rejected(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
    reply(400, {"error": {"message": "No.", "details": {"error_code": "compaction_signature_invalid"}}}),
    rejected(400, "Corrupted thought signature."),
]


@pytest.mark.parametrize("foreign", FOREIGN)
def test_a_conversation_whose_reasoning_another_choice_sealed_finds_its_way_back_there(rig, foreign):
    tag = rig.upstream.script(main=[foreign], local=[HEALTHY])
    assert rig.post("pool", tag, headers=TRUSTED).content == CHAT.healthy
    assert keys_used(rig, tag) == ["first", "second", "local"]


def test_the_caller_hears_of_the_throttled_key_and_not_of_the_one_that_cannot_read_its_reasoning(rig):
    tag = rig.upstream.script(main=[reply(429, {}, {"retry-after": "9"}), FOREIGN[0]], local=[FOREIGN[0]])
    response = rig.post("pool", tag, headers=TRUSTED)
    assert (response.status_code, response.headers.get("x-should-retry")) == (429, None)


@pytest.mark.parametrize(
    ("code", "status"),
    [("context_length_exceeded", 200), ("unknown_parameter", 200), ("content_filter", 429)],
)
def test_one_fallbacks_limits_do_not_rule_out_the_next_but_its_refusal_does(rig, code, status):
    tag = rig.upstream.script(main=[SPENT], backup=[rejected(400, "No.", code)], local=[HEALTHY])
    assert rig.post("main", tag, headers=TRUSTED).status_code == status


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/images/edits", {"images": [{"file_id": "f"}]}),
        ("/v1/audio/speech", {"voice": {"id": "v"}}),
        ("/v1/messages/count_tokens", {"messages": [{"content": [{"source": {"file_id": "f"}}]}]}),
        ("/v1/responses/compact", {"previous_response_id": "r"}),
    ],
)
def test_other_inference_that_names_state_stays_on_its_key_too(rig, path, fields):
    tag = rig.upstream.script(main=[SPENT])
    assert rig.post("pool", tag, path, headers=TRUSTED, json=fields).status_code == 429
    assert len(rig.upstream.seen(tag)) == 1


def test_a_stream_that_ends_before_its_second_choice_has_begun_is_cut(rig):
    tag = rig.upstream.script(main=[stream(CHAT.content, choice({}, "stop"))])
    assert b"cut short" in rig.cut("plain", tag, json={"model": tag, "stream": True, "n": 2})


@pytest.mark.parametrize(
    "request_body",
    [
        {"json": {"model": "with-state", "previous_response_id": "resp_1"}},
        {"json": {"model": "polled-for", "background": True}},
        {"content": gzip.compress(b"{}"), "headers": {"content-encoding": "gzip"}},
        {"json": {"model": "too-dense-to-read", "input": [{"content": [[]] * 110_000}]}},
    ],
)
def test_a_request_that_may_name_state_goes_to_no_other_upstream_or_key(rig, request_body):
    tag = rig.upstream.script(main=[SPENT], local=[answer("resp_2")])
    for _ in range(2):  # the second time the key is skipped
        assert rig.post("pool", tag, "responses", key=RELAY_TOKEN, **request_body).status_code == 429
    assert keys_used(rig, tag) == ["first", "first"]


def test_a_follow_up_goes_to_the_account_that_made_the_response(rig):
    made, older = uuid.uuid4().hex, uuid.uuid4().hex
    tag = rig.upstream.script(main=[SPENT, SPENT, answer("any")], local=[answer(made)])
    for model, previous in ((tag, None), (made, made), (older, older)):
        request = {"model": model, "previous_response_id": previous}
        assert rig.post("pool", tag, "responses", headers=TRUSTED, json=request).is_success
    assert keys_used(rig, tag) == ["first", "second", "local", "local", "first"]


NO_SUCH_RESPONSE = rejected(400, "Previous response with id 'r1' not found.", "previous_response_not_found")


@pytest.mark.parametrize(
    ("fallback", "status", "posts"),
    [
        ([reply(200, {"id": "r1"}), answer("r2")], 200, ["main", "local"]),
        ([reply(200, {"id": "r1"}), BUSY], 503, ["main", "local"]),
        ([reply(200, {"data": []}), answer("with no history")], 400, ["main"]),
        ([[RESET]], 400, ["main"]),
    ],
)
def test_a_follow_up_to_another_replicas_response_goes_only_where_that_is_stored(
    rig, fallback, status, posts
):
    tag = rig.upstream.script(main=[NO_SUCH_RESPONSE, reply(404, {"id": "r1"})], local=fallback)
    request = {"model": tag, "previous_response_id": "r1"}
    response = rig.post("pool", tag, "responses", key=RELAY_TOKEN, json=request)
    story = rig.gateway.get(f"/v1/relay/requests/{response.headers['x-stopline-request-id']}")
    assert (response.status_code, "were asked" in story["notes"][0]) == (status, True)
    seen = rig.upstream.seen(tag)
    assert [it.place for it in seen if it.method == "POST"] == posts
    assert {(it.target, it.body) for it in seen if it.method == "GET"} == {("/v1/responses/r1", b"")}
    assert RELAY_TOKEN not in str([it.headers for it in seen])


def test_a_previous_response_id_cannot_steer_a_stored_key_to_another_path(rig):
    tag = rig.upstream.script(main=[NO_SUCH_RESPONSE])
    rig.post("pool", tag, "responses", key=RELAY_TOKEN, json={"previous_response_id": "../files"})
    assert len(rig.upstream.seen(tag)) == 1


@pytest.mark.parametrize(
    "silence", [[HANG], stream(FRAMES["messages"].preamble, FRAMES["messages"].ping, end=HANG)]
)
def test_without_first_content_in_time_the_next_upstream_is_tried_and_the_last_is_waited_for(rig, silence):
    slow, healthy = threading.Event(), FRAMES["messages"].healthy
    threading.Timer(1.5, slow.set).start()
    tag = rig.upstream.script(main=[silence], local=[stream(slow, healthy)])
    assert (rig.post("hasty", tag, "messages").content, rig.upstream.places(tag)) == (
        healthy,
        ["main", "local"],
    )


def test_first_content_never_replays_a_provider_side_tool(rig):
    slow = threading.Event()
    threading.Timer(1.5, slow.set).start()
    tag = rig.upstream.script(main=[stream(slow, CHAT.healthy)])
    response = rig.post("hasty", tag, json={"model": tag, "web_search_options": {}})
    assert (response.content, rig.upstream.places(tag)) == (CHAT.healthy, ["main"])


@pytest.mark.parametrize(
    ("path", "sent", "expected"),
    [
        ("/v1/chat/completions", {"model": "asked"}, {"model": "sent"}),
        ("/v1/chat/completions", {"model": "unlisted"}, {"model": "unlisted"}),
        ("/openai/deployments/{}/chat/completions", {"model": "asked"}, {"model": "sent"}),
        ("/v1/publishers/anthropic/models/{}:rawPredict", {"max_tokens": 1}, {"max_tokens": 1}),
        (
            "/v1/chat/completions",
            {"a": "é" * 600_000, "model": "asked"},
            {"a": "é" * 600_000, "model": "sent"},
        ),
    ],
    ids=range(5),
)
def test_a_fallback_gets_its_mapped_model_in_the_body_or_the_path_and_the_trace(rig, path, sent, expected):
    tag = rig.upstream.script(main=[SPENT], local=[reply(200, {"content": "ok"})])
    assert rig.post("hasty", tag, path.format("asked"), headers={"traceparent": "00-1"}, json=sent).is_success
    seen = rig.upstream.seen(tag)[-1]
    assert (seen.target, json.loads(seen.body), seen.headers["traceparent"]) == (
        path.format("sent"),
        expected,
        "00-1",
    )


def test_with_all_held_a_failure_in_mid_stream_is_retried(rig):
    broken = [stream(CHAT.content), stream(CHAT.content, CHAT.overloaded)]
    tag = rig.upstream.script(main=[*broken, HEALTHY])
    assert rig.post("plain", tag, headers={"x-stopline-hold": "all"}).content == CHAT.healthy
    assert "x-stopline-hold" not in rig.upstream.seen(tag)[0].headers
    assert (
        rig.post("brisk", rig.upstream.script(main=broken), headers={"x-stopline-hold": "ALL"}).status_code
        == 502
    )
    assert rig.post("plain", tag, headers={"x-stopline-hold": "some"}).status_code == 400


@pytest.mark.parametrize(
    ("upstream", "places", "header"), [("plain", ["main"], "false"), ("main", ["main", "local"], None)]
)
def test_a_providers_word_not_to_retry_is_obeyed_but_binds_no_fallback(rig, upstream, places, header):
    tag = rig.upstream.script(main=[reply(503, "busy", {"x-should-retry": "false"})], local=[BUSY])
    response = rig.post(upstream, tag)
    assert (rig.upstream.places(tag), response.headers.get("x-should-retry")) == (places, header)


@pytest.mark.parametrize(
    ("line", "headers", "status"),
    [
        ("DELETE /v1/files/f", {}, 403),
        ("POST /v1/embeddings", {"X-HTTP-Method-Override": "DELETE"}, 403),
        ("POST /v1/embeddings", {}, 200),
        ("DELETE /v1/messages/batches/b", {}, 200),
    ],
)
def test_a_token_buys_a_stored_key_only_for_inference_and_allowed_paths(rig, line, headers, status):
    tag, (method, path) = rig.upstream.script(main=[reply(200, {})]), line.split()
    response = rig.client.request(method, f"/relay/pool/{tag}{path}", headers=TRUSTED | headers)
    assert (response.status_code, len(rig.upstream.seen(tag))) == (status, status == 200)
    assert status == 200 or "upstreams.pool.allow_paths" in response.text


def test_the_sdk_fetches_a_batchs_results_through_the_relay(rig):
    import anthropic

    batch = {"id": "b", "results_url": f"{rig.upstream.origin}/provider/v1/messages/batches/b/results"}
    tag = rig.upstream.script(main=[reply(200, batch), reply(200, '{"custom_id": "one"}\n')])
    with anthropic.Anthropic(base_url=f"{rig.gateway.url}/relay/pool/{tag}", api_key=RELAY_TOKEN) as client:
        assert [result.custom_id for result in client.messages.batches.results("b")] == ["one"]
    assert rig.upstream.seen(tag)[1].target == "/v1/messages/batches/b/results"


def test_geminis_upload_link_leads_back_to_the_relay(rig):
    link = {"x-goog-upload-url": f"{rig.upstream.origin}/main/upload?id=1"}
    response = rig.post("pool", rig.upstream.script(main=[reply(200, {}, link)]), "/upload", headers=TRUSTED)
    assert response.headers["x-goog-upload-url"] == f"{rig.gateway.url}/relay/pool/upload?id=1"
