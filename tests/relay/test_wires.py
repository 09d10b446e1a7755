import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.verdict import Kind
from stopline.wires import WIRES
from stopline.wires.json_array import ArrayFramer
from stopline.wires.reading import MAX_QUIET_FRAMES, Reading
from stopline.wires.request import RequestBody
from stopline.wires.tokens import tokens_at_end
from stopline.wires.wire import OwnError
from tests.support.relay_frames import CHAT, FRAMES, OVERLOADED, candidate, choice, frame, named

WIRE = {wire.name: wire for wire in WIRES}
SSE = "text/event-stream; charset=utf-8"
each_wire = pytest.mark.parametrize("wire", FRAMES)


def read(wire, *pieces, content_type=SSE, request=None):
    reading = Reading(WIRE[wire](RequestBody(json.dumps(request or {}).encode())), 200, content_type)
    return reading, b"".join([*map(reading.feed, pieces), reading.finish()])


def kind(reading):
    return reading.fault and reading.fault.verdict().kind


@each_wire
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("content_type", [SSE, ""])
def test_a_healthy_stream_passes_byte_for_byte_wherever_it_is_split(wire, newline, content_type):
    stream = b"\xef\xbb\xbf" + FRAMES[wire].healthy.replace(b"\n", newline)
    for at in range(len(stream)):
        reading, passed = read(wire, stream[:at], stream[at:], content_type=content_type)
        assert (reading.whole, passed) == (True, stream)


@each_wire
def test_a_stream_cut_anywhere_before_its_ending_is_truncated_and_ends_on_a_whole_frame(wire):
    stream = FRAMES[wire].healthy.removesuffix(b"data: [DONE]\n\n").rstrip()
    for at in range(len(stream)):
        reading, passed = read(wire, stream[:at])
        assert kind(reading) is Kind.TRUNCATED
        assert stream.startswith(passed)
        assert passed[-2:] in (b"", b"\n\n")
    assert read(wire, stream)[1] == stream


@each_wire
def test_neither_the_preamble_nor_a_ping_is_content(wire):
    reading = Reading(WIRE[wire](), 200, SSE)
    reading.feed(FRAMES[wire].preamble + FRAMES[wire].ping)
    assert reading.progress == 0
    reading.feed(FRAMES[wire].content)
    assert reading.progress == 1


@each_wire
def test_an_error_frame_is_kept_back_and_nothing_follows_it(wire):
    frames = FRAMES[wire]
    reading, passed = read(wire, frames.content + frames.overloaded + frames.ending)
    assert (passed, reading.fault.frame, kind(reading)) == (
        frames.content,
        frames.overloaded,
        Kind.OVERLOADED,
    )
    assert b"private prompt" not in reading.fault.report


@each_wire
def test_our_own_error_frame_is_an_error_to_the_next_relay(wire):
    error = Reading(WIRE[wire](), 200, SSE).error_frame(OwnError(502, Kind.TRUNCATED, "cut\n\ndata: short"))
    assert read(wire, error)[0].fault.verdict().retryable


@each_wire
def test_an_unknown_or_unreadable_event_does_not_fail_a_healthy_stream(wire):
    odd = named("brand.new") + b"data: not json\n\ndata: [1]\n\ndata: " + b'{"a":' * 100_000 + b"\n\n"
    stream = odd + FRAMES[wire].healthy + odd
    reading, passed = read(wire, stream)
    assert (reading.whole, passed) == (True, stream)


@pytest.mark.parametrize(
    ("wire", "stream", "expected"),
    [
        ("chat", CHAT.content + choice({}, "length"), None),
        ("chat", CHAT.content + b"data: [DONE]", None),
        ("chat", choice({}, "content_filter"), None),
        (
            "chat",
            choice({"content": "a"}, "stop") + choice({"content": "late"}) + frame({"choices": []}),
            None,
        ),
        ("chat", frame({"error": {"code": 0, "message": ""}, "choices": []}) + CHAT.ending, None),
        ("chat", choice({"content": '{"error": {"code": "insufficient_quota"}}'}, "stop"), None),
        ("chat", choice({"content": "a"}, ""), Kind.TRUNCATED),
        ("chat", choice({"content": "a"}, "null"), Kind.TRUNCATED),
        ("chat", choice({"content": "a"}, "null") + choice({}, "stop"), None),
        ("chat", choice({}, "abort") + b"data: [DONE]\n\n", Kind.TRUNCATED),
        ("chat", choice({"role": "assistant"}, index=1) + choice({"content": "a"}, "stop"), Kind.TRUNCATED),
        ("chat", choice({}, "stop") + CHAT.preamble, None),
        ("chat", frame({"code": 500, "message": "engine died"}) + b"data: [DONE]\n\n", Kind.SERVER_ERROR),
        ("chat", frame({"code": 200, "status": "queued", "message": "wait"}) + CHAT.ending, None),
        ("messages", named("brand.new", error=OVERLOADED) + named("message_stop"), None),
        ("messages", b"event: message\n" + frame({"error": OVERLOADED}), Kind.OVERLOADED),
        ("responses", named("response.mcp_call.failed", error="no") + named("response.completed"), None),
        (
            "responses",
            named("response.done", response={"status": "failed", "error": OVERLOADED}),
            Kind.OVERLOADED,
        ),
        ("chat", choice({"content": "a"}, index=1) + choice({}, "stop"), Kind.TRUNCATED),
        ("chat", choice({}, "insufficient_system_resource") + b"data: [DONE]\n\n", Kind.TRUNCATED),
        ("chat", frame({"choices": [{"finish_reason": "error", "error": OVERLOADED}]}), Kind.OVERLOADED),
        ("chat", frame({"object": "error", "code": 500, "message": "engine died"}), Kind.SERVER_ERROR),
        ("chat", json.dumps({"error": OVERLOADED}).encode(), Kind.OVERLOADED),
        ("messages", named("message_delta", delta={"stop_reason": "end_turn"}), Kind.TRUNCATED),
        ("messages", b"event: message_stop\ndata: {}\n\n", None),
        ("responses", named("response.incomplete", response={}), None),
        ("responses", b'data: {"type":"response.completed","text":"\\ud83d \xf0\x9f","n":NaN}\n\n', None),
        ("responses", named("error", code="insufficient_quota", message="no"), Kind.QUOTA),
        ("responses", FRAMES["responses"].content + b"data: [DONE]\n\n", Kind.TRUNCATED),
        ("gemini", frame({"promptFeedback": {"blockReason": "SAFETY"}}), None),
        ("gemini", frame({"response": candidate("a", finishReason="STOP")}), None),
        ("gemini", frame(candidate("a", finishReason="FINISH_REASON_UNSPECIFIED")), Kind.TRUNCATED),
        ("gemini", frame(candidate("a")) + b'{\n  "error": {\n    "code": 500\n  }\n}\n', Kind.SERVER_ERROR),
    ],
)
def test_each_wire_knows_its_endings(wire, stream, expected):
    reading, passed = read(wire, stream)
    assert kind(reading) == expected
    assert expected or passed == stream


@pytest.mark.parametrize(
    ("wire", "body", "expected"),
    [
        ("chat", b'\n\n {"choices": [{"message": {"content": ""}}], "error": null}', None),
        ("chat", b'{"a":' * 5000 + b"1" + b"}" * 5000, None),
        ("chat", b'{"choices": [{"message": {"con', Kind.TRUNCATED),
        ("chat", b" ", Kind.EMPTY),
        ("messages", json.dumps({"type": "error", "error": OVERLOADED}).encode(), Kind.OVERLOADED),
        ("responses", b'{"status": "failed", "error": {"code": "server_error"}}', Kind.SERVER_ERROR),
        ("responses", b'{"object": "response", "status": "queued", "error": null}', None),
        ("gemini", b'[{"error": {"code": 429}}]', Kind.RATE_LIMIT),
        ("chat", b"<!doctype html><title>Log in</title>", Kind.SERVER_ERROR),
        ("chat", b'[{"choices":', Kind.TRUNCATED),
        ("chat", b'{"choices": [{"message": {}}], "base_resp": {"status_code": 0}, "code": 500}', None),
        ("messages", b'{"code": 500, "msg": "internal", "success": false}', Kind.SERVER_ERROR),
        ("responses", b'{"code": 500, "msg": "internal", "success": false}', Kind.SERVER_ERROR),
        ("responses", b'{"status": "failed", "error": null}', Kind.UNKNOWN),
        ("gemini", b"\n\x05proto", None),
    ],
    ids=range(15),
)
def test_a_200_that_is_no_stream_is_read_too(wire, body, expected):
    reading, passed = read(wire, body[:3], body[3:], content_type="application/json")
    assert kind(reading) == expected
    assert passed == (b"" if expected else body)


def test_the_report_of_a_failed_response_leaves_its_prompt_out():
    body = json.dumps(
        {"object": "response", "instructions": "a private prompt", "error": OVERLOADED}
    ).encode()
    assert b"private" not in read("responses", body, content_type="application/json")[0].fault.report


def test_geminis_array_is_whole_only_with_its_ending_and_its_bracket():
    elements = [candidate('a "}] \\'), candidate("", finishReason="STOP")]
    stream = b"[" + b"\n,\r\n".join(json.dumps(element, indent=1).encode() for element in elements) + b"\n]"
    for at in range(2, len(stream)):
        assert kind(read("gemini", stream[:at], content_type="application/json")[0]) is Kind.TRUNCATED
        reading, passed = read("gemini", stream[:at], stream[at:], b"\n", content_type="application/json")
        assert (reading.whole, passed) == (True, stream + b"\n")


FIELDS = (
    "type choices delta content index finish_reason error response candidates parts item content_block tools"
    " usage input messages contents container file_id id tool_calls function message"
)
JSON = st.recursive(
    st.sampled_from([None, 0, 1, "", "error", "text", "response.failed", "content_block_start", '"]}\\']),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@given(st.lists(st.dictionaries(st.just('k"'), JSON), max_size=4), st.integers(1, 9))
def test_the_array_framer_finds_every_element(elements, step):
    stream, framer = json.dumps(elements).encode(), ArrayFramer()
    frames = [found for at in range(0, len(stream), step) for found in framer.feed(stream[at : at + step])]
    assert [json.loads(data) for _, _, data in frames[:-1]] == elements
    assert b"".join(raw for raw, _, _ in frames) == stream


@given(st.lists(JSON, max_size=4))
def test_events_of_any_shape_end_as_whole_or_as_a_fault(events):
    stream = b"".join(map(frame, events))
    for name, wire in WIRE.items():
        reading, passed = read(name, stream)
        assert reading.whole != bool(reading.fault)
        assert stream.startswith(passed)
        assert min(reading.wire.tokens()) >= 0
        for request in (RequestBody(json.dumps(event).encode()) for event in events):
            assert wire.runs_tools(request) in (True, False)
            assert all(type(id) is str for id in wire.named_state(request))


def test_a_flood_of_frames_without_content_is_refused():
    reading, _ = read("chat", b"\n" * (MAX_QUIET_FRAMES + 1))
    assert reading.fault.oversized
    assert "100,000 frames" in reading.fault.detail


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_delta_is_not_progress_on_any_wire(blank):
    arguments = {"tool_calls": [{"index": 0, "function": {"arguments": blank}}]}
    streams = {
        "chat": choice({"content": blank}) + choice({"reasoning_content": blank}) + choice(arguments),
        "messages": b"".join(
            named("content_block_delta", delta={"type": "x_delta", field: blank})
            for field in ("text", "thinking", "partial_json")
        ),
        "responses": named("response.output_text.delta", delta=blank)
        + named("response.function_call_arguments.delta", delta=blank),
        "gemini": frame({"candidates": [{"content": {"parts": [{"text": blank, "thought": True}]}}]}),
    }
    for wire, stream in streams.items():
        reading = Reading(WIRE[wire](), 200, SSE)
        assert (reading.feed(stream), reading.progress) == (stream, 0)


USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
FINISHED = CHAT.content + choice({}, "stop")


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (FINISHED, Kind.TRUNCATED),
        (frame({"choices": [], "usage": USAGE}) + FINISHED, Kind.TRUNCATED),
        (FINISHED + frame({"choices": [], "usage": USAGE}), None),
        (FINISHED + b"data: [DONE]\n\n", None),
    ],
)
def test_a_chat_stream_owes_the_usage_that_was_asked_for(stream, expected):
    assert kind(read("chat", stream, request={"stream_options": {"include_usage": True}})[0]) == expected


ANTHROPIC_USAGE = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
RESPONSE = {"usage": {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}}}
GEMINI_USAGE = {
    "promptTokenCount": 100,
    "cachedContentTokenCount": 60,
    "candidatesTokenCount": 3,
    "thoughtsTokenCount": 4,
}


@pytest.mark.parametrize(
    ("wire", "sent"),
    [
        ("chat", FINISHED + frame({"choices": [], "usage": USAGE})),
        ("chat", {"choices": [{"message": {}, "finish_reason": "stop"}], "usage": USAGE}),
        (
            "messages",
            named("message_start", message={"usage": ANTHROPIC_USAGE | {"output_tokens": 1}})
            + named("message_delta", usage={"input_tokens": None, "output_tokens": 7}),
        ),
        ("messages", {"type": "message", "usage": ANTHROPIC_USAGE | {"output_tokens": 7}}),
        ("responses", named("response.completed", response=RESPONSE)),
        ("responses", RESPONSE),
        (
            "gemini",
            frame({"usageMetadata": {"promptTokenCount": 100}}) + frame({"usageMetadata": GEMINI_USAGE}),
        ),
        ("gemini", candidate("a") | {"usageMetadata": GEMINI_USAGE}),
    ],
)
def test_tokens_mean_the_same_on_every_wire_streamed_or_not(wire, sent):
    reading, _ = read(wire, sent if isinstance(sent, bytes) else json.dumps(sent).encode(), content_type="")
    assert reading.wire.tokens() == (100, 7, 60, 10 if wire == "messages" else 0)


def test_the_tokens_of_a_compaction_count_although_anthropic_leaves_them_out_of_its_totals():
    steps = [
        {"type": "compaction", "input_tokens": 90, "output_tokens": 5},
        {"type": "message", "input_tokens": 10},
    ]
    usage = {"input_tokens": 10, "output_tokens": 2, "iterations": steps}
    assert read("messages", named("message_delta", usage=usage))[0].wire.tokens() == (100, 7, 0, 0)


@pytest.mark.parametrize(
    ("wire", "sent"),
    [
        ("messages", named("message_delta", delta={"stop_details": {"resumption": {"token": "t"}}})),
        ("messages", named("message_delta", delta={"stop_details": {"fallback_credit_token": "t"}})),
        ("gemini", frame({"candidates": [{"finishReason": "CONTINUATION", "continuationToken": "t"}]})),
    ],
)
def test_a_token_with_which_to_go_on_is_remembered(wire, sent):
    assert read(wire, sent)[0].wire.stored_ids == ["t"]


@pytest.mark.parametrize(
    "tail", [b'"usage": {"prompt_tokens": 5}}', b'"usageMetadata": {"promptTokenCount": 5}}']
)
def test_the_tokens_of_embeddings_are_read_from_their_end(tail):
    assert tokens_at_end(b"0.5]}], " + tail) == (5, 0, 0, 0)
