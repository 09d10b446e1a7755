"""Large bodies and events are judged by their outline, and must be judged as small ones are."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.verdict import Kind
from stopline.wires.outline import Outline
from tests.relay.test_wires import GEMINI_USAGE, RESPONSE, SSE, USAGE, kind, read
from tests.support.relay_frames import OVERLOADED, frame, named

TEXT = st.text(alphabet='a"\\[]{},\n\xe9', max_size=6)
JSON = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
BULKS = {
    "logprobs": [{"token": '"]}\\', "logprob": float("-inf"), "bytes": [1, 2]}] * 30_000,
    "one text": '\\"\ud83d' * 200_000,
}
each_bulk = pytest.mark.parametrize("bulk", BULKS.values(), ids=BULKS)


def outline_of(text, step):
    outline = Outline()
    for at in range(0, len(text), step):
        outline.feed_all(text[at : at + step])
    return json.loads(outline.text)


def read_in_pieces(wire, sent, content_type=""):
    pieces = [sent[at : at + 65_521] for at in range(0, len(sent), 65_521)]
    return read(wire, *pieces, content_type=content_type)


@given(JSON, st.integers(1, 9))
def test_an_outline_keeps_what_follows_a_long_list_wherever_it_is_split(value, step):
    text = json.dumps([[[[[[0] * 70 + [value, [value]]]]]], value]).encode()
    [[[[shortened]]]], kept = outline_of(text, step)
    assert (kept, set(shortened)) == (value, {0})


def test_an_outline_is_small_however_wide_or_deep_the_json():
    for bulk in (b"[]," * 200_000 + b"0", b"[" * 5000 + b"]" * 5000, b'"%b"' % (b"x" * 500_000)):
        outline = outline_of(b'{"bulk": [%b], "usage": 7}' % bulk, 50_000)
        assert outline["usage"] == 7
        assert len(json.dumps(outline)) < 30_000


def answers(bulk):
    chat = {"choices": [{"logprobs": {"content": bulk}, "finish_reason": "stop"}], "usage": USAGE}
    response = {"output": [{"content": [{"logprobs": bulk}]}, {"container_id": "c"}], **RESPONSE}
    parts = {"parts": [{"inlineData": {"data": bulk}}]}
    gemini = {"candidates": [{"content": parts, "finishReason": "STOP"}], "usageMetadata": GEMINI_USAGE}
    in_lines = frame(gemini).replace(b"{", b"{\ndata: ", 4).replace(b"\n", b"\r\n")
    completed = named("response.completed", response=response)
    return [
        ("chat", json.dumps(chat).encode()),
        ("chat", frame(chat) * 2 + b"data: [DONE]\n\n"),
        ("responses", json.dumps(response).encode()),
        ("responses", b"\xef\xbb\xbf" + completed),
        ("responses", completed.rstrip()),
        ("gemini", json.dumps([gemini, gemini], indent=1).encode()),
        ("gemini", in_lines),
    ]


@each_bulk
def test_a_large_answer_passes_unchanged_with_its_usage_and_a_cut_one_does_not(bulk):
    for wire, sent in answers(bulk):
        reading, passed = read_in_pieces(wire, sent)
        assert (reading.whole, passed == sent, reading.wire.tokens()[:3]) == (True, True, (100, 7, 60))
        assert reading.wire.stored_ids == (["c"] if wire == "responses" else [])
        assert kind(read_in_pieces(wire, sent[:1_400_000])[0]) is Kind.TRUNCATED


@each_bulk
def test_a_failure_behind_a_large_output_keeps_its_verdict(bulk):
    failed = {"output": [{"content": bulk}], "status": "failed", "error": OVERLOADED}
    for sent in (json.dumps(failed).encode(), named("response.failed", response=failed)):
        reading, passed = read_in_pieces("responses", sent)
        assert (kind(reading), passed, reading.fault.frame) == (Kind.OVERLOADED, b"", b"")


@each_bulk
@pytest.mark.parametrize("size", [150, None], ids=["small", "large"])
def test_an_error_beside_an_odd_answer_is_judged_and_told_without_that_answer(bulk, size):
    answer = {"choices": [{"logprobs": bulk[:size]}], "error": OVERLOADED}
    for sent in (json.dumps(answer).encode(), frame(answer)):
        verdict = read_in_pieces("chat", sent)[0].fault.verdict()
        assert (verdict.kind, verdict.detail) == (Kind.OVERLOADED, "Overloaded")


def test_a_long_error_message_in_a_large_frame_keeps_its_first_words():
    for filler in ("é\\ " * 5000, "é" * 5000):
        error = {"message": f"Your input exceeds the context window of this model. {filler}"}
        failed = {"output": [BULKS["one text"]], "status": "failed", "error": error}
        reading, _ = read_in_pieces("responses", named("response.failed", response=failed))
        assert kind(reading) is Kind.CONTEXT_OVERFLOW


def test_a_field_behind_very_many_others_is_still_read():
    many = dict.fromkeys(map(str, range(120_000)), 0)
    for last, expected in (({"usage": USAGE}, None), ({"error": OVERLOADED}, Kind.OVERLOADED)):
        answer = {"choices": [{**many, "finish_reason": "stop"}], **many, **last}
        for sent in (json.dumps(answer).encode(), frame(answer)):
            reading, passed = read_in_pieces("chat", sent)
            assert kind(reading) is expected
            assert expected or (passed == sent, reading.wire.tokens()[:2]) == (True, (100, 7))


def test_the_last_of_128_choices_with_logprobs_is_still_read():
    logprobs = {"content": [{"token": "a", "bytes": [97], "top_logprobs": [{"token": "b"}] * 5}] * 80}
    choices = [{"message": {"content": "a"}, "logprobs": logprobs, "finish_reason": "stop"}] * 127
    sent = json.dumps({"choices": [*choices, {"finish_reason": "abort"}]}).encode()
    assert kind(read_in_pieces("chat", sent)[0]) is Kind.TRUNCATED


def test_a_large_frame_that_is_not_json_passes_and_one_that_is_broken_is_a_fault():
    text = b"data: %b\n\ndata: [DONE]\n\n" % (b"x" * 2_000_000)
    assert read_in_pieces("chat", text, SSE)[1] == text
    broken = b'data: {"a": "%b"\n\ndata: }\n\ndata: [DONE]\n\n' % (b"x" * 2_000_000)
    for sent in (broken, broken.replace(b"\n\ndata: }\n\ndata: [DONE]\n\n", b"\n\ndata: }")):
        reading, passed = read_in_pieces("chat", sent, SSE)
        assert (reading.whole, passed) == (False, b"")
