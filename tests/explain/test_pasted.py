import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.explain.pasted import classify_pasted
from stopline.json_values import has_more_values_than
from tests.rule.verdicts import brief

LIMITED = "openai.RateLimitError: Error code: 429 - {'error': {'message': 'Not now', 'type': 'tokens'}}"
SOURCE = """raise Unauthorized({"messages": m, 'input': "Usage limit reached", "code": "invalid_api_key"})"""
THROTTLE = "rate_limit structured retry"


def traceback(exception=LIMITED, source=SOURCE, frames=2):
    frame = f'  File "/app/quota/ask.py", line 401, in ask\n    {source}\n    ^^^^^^^^\n'
    return f"Traceback (most recent call last):\n{frame * frames}{exception}\n"


def each_line(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def log(*records):
    return "\n".join(map(json.dumps, records))


CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
MEANWHILE = "\nDuring handling of the above exception, another exception occurred:\n\n"
FINE = {"level": "info", "name": "invalid_api_key", "msg": "Your credit balance is too low, says the test"}


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        (traceback(), THROTTLE),
        (traceback(frames=9000), THROTTLE),
        (traceback().replace("\n", "\r\n"), THROTTLE),
        (traceback().partition("\n")[2], THROTTLE),
        (traceback() + "\nThe usage limit has been reached on the old key\n", THROTTLE),
        (each_line("2027-01-15T08:00:00.1234567Z ", traceback()), THROTTLE),
        (each_line("    ", traceback()), THROTTLE),
        (traceback("ExceptionGroup: one") + each_line("    | ", traceback()) + "    +--------\n", THROTTLE),
        (traceback() + CAUSED + traceback("RuntimeError: the job failed"), THROTTLE),
        (traceback("KeyError: 'insufficient_quota'") + MEANWHILE + traceback(), THROTTLE),
        (traceback("KeyError: 'choices'"), "unknown none"),
        (traceback("PermissionError: [Errno 13] /etc/x"), "unknown none"),
        (traceback("ConnectionResetError: [Errno 104]"), "network structured retry"),
        (traceback("httpx.ReadTimeout"), "network structured retry"),
        (traceback('a.Failed: {\n\n  "code": "insufficient_quota"\n}'), "quota structured stop"),
        (traceback(""), "unknown none"),
        ("Error: fetch failed\n    at unauthorized (/app/billing.js:401:7)", "network hint retry"),
        (log({"levelname": "ERROR", "message": "Failed", "exc_info": traceback()}), THROTTLE),
        (log(FINE, {"level": 50, "err": {"status": 429, "message": "Not now"}}, FINE), THROTTLE),
        (each_line("web-1 | ", log(FINE, {"severity": "WARNING", "error": "No", "status": 429})), THROTTLE),
        (log({"level": "error", "name": "invalid_api_key", "event": "Overloaded"}), "overloaded hint retry"),
        (json.dumps([FINE, {"level": "error", "status": "429"}, FINE], indent=2), THROTTLE),
        ({"level": "error", "error": {"stack": traceback()}}, THROTTLE),
        (json.dumps({"error": {"type": "rate_limit_error"}}, indent=2), THROTTLE),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/2 429 \r\nretry-after: 7200\r\n\r\n{}", "quota structured stop"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_the_error_is_found_in_what_was_pasted(pasted, expected):
    assert brief(classify_pasted(pasted)) == expected


@given(st.text(st.characters(exclude_characters="\r\n")), st.integers(1, 60))
def test_no_source_line_changes_the_verdict(source, frames):
    assert classify_pasted(traceback(source=source, frames=frames)) == classify_pasted(traceback())


PIECES = [*traceback().splitlines(keepends=True), CAUSED, "HTTP/2 429\n", "a: b\n", "\n", log(FINE), "{", "}"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=12).map("".join))
def test_anything_pasted_gets_a_verdict_whatever_its_line_ends(text):
    text = text.replace("\r", "")
    assert classify_pasted(text, now=0) == classify_pasted("\ufeff" + text.replace("\n", "\r\n"), now=0)


@pytest.mark.parametrize(
    "huge",
    [
        lambda: json.dumps({"input": 'say "é" ' * 1_000_000, "error": {"type": "rate_limit_error"}}),
        lambda: '{"error": {"type": "rate_limit_error"}, "more": [' + "{}, " * 4_000_000 + "{}]}",
        lambda: traceback(frames=100_000),
    ],
    ids=["text", "values", "traceback"],
)
def test_a_huge_paste_takes_little_memory(huge):
    text = huge()
    tracemalloc.start()
    try:
        assert brief(classify_pasted(text)) == THROTTLE
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()


def test_values_are_counted_outside_of_strings_only():
    data = json.dumps({"a": ['[{,\\"' * 100, 1.5, None]}).encode()
    assert (has_more_values_than(5, data), has_more_values_than(6, data)) == (True, False)
