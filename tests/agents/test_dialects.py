import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.agents.catalog import AGENTS, spec_of
from stopline.agents.command_line import Form
from stopline.runs.record import Decision
from tests.support.labels import AUTH, QUOTA, REJECTED, UNAVAILABLE
from tests.support.recordings import RECORDINGS, Recording
from tests.support.replay import played, replay

INIT = {"type": "system", "subtype": "init", "session_id": "s"}
DONE = {"type": "result", "subtype": "success", "is_error": False, "result": "Done."}
GEMINI_INIT = {"type": "init", "timestamp": "2027-01-01T00:00:00.000Z", "session_id": "s"}


@pytest.mark.parametrize("recording", RECORDINGS, ids=str)
def test_a_recording_gets_its_label_however_its_bytes_arrive(recording):
    whole, split = played(*recording), played(*recording, piece=7)
    assert whole.label == recording.label
    assert split.ending == whole.ending
    assert whole.state.tools_ran == ("+" in recording.name)


@pytest.mark.parametrize("agent", AGENTS)
def test_unknown_events_and_stray_lines_never_fail_a_healthy_run(agent):
    noise = [
        {"type": "novel", "error": {"code": "insufficient_quota"}},
        {"type": ["x"]},
        ("stdout", "{oops\n"),
    ]
    lines = [item for line in Recording(agent, "ok").lines for item in (line, *noise)]
    assert replay(agent, *lines).ending.answer == "The answer is 42."


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_the_plain_answer_is_printed_as_the_agent_prints_it(agent):
    for name in ("ok", "decoy_json"):
        bare = Recording(agent, f"{name}.text").text("stdout")
        assert played(agent, name, form=Form.TEXT).printed.decode() == bare


def test_half_an_event_is_not_printed_as_the_answer():
    run = replay("gemini", GEMINI_INIT, ("stdout", '{"type":"message","content":"ha'), form=Form.TEXT)
    assert (run.printed, run.label) == (b"", "agent-failed")


@pytest.mark.parametrize("first", ["stdout", "stderr"])
def test_the_order_in_which_the_two_pipes_are_read_changes_nothing(first):
    for recording in (recording for recording in RECORDINGS if recording.code is not None):
        lines = sorted(recording.lines, key=lambda line: line[0] != first)
        assert replay(recording.agent, *lines, code=recording.code).ending == played(*recording).ending, (
            recording
        )


@pytest.mark.parametrize(("agent", "name"), [("claude", "auth"), ("codex", "auth"), ("codex", "payment")])
def test_a_dead_key_is_stopped_by_the_second_notice(agent, name):
    recording = Recording(agent, name)
    notices = [
        at for at, (_, text) in enumerate(recording.lines) if "api_retry" in text or "Reconnecting" in text
    ]
    ending = replay(agent, *recording.lines[: notices[1] + 1], code=None).ending
    assert (ending.decision, ending.ended_by) == (Decision.STOP, "verdict")


@pytest.mark.parametrize(
    ("agent", "stream", "text", "label"),
    [
        ("claude", "stdout", "\nAPI Error: 529 Overloaded\r\n", UNAVAILABLE),
        ("claude", "stdout", 'API Error: 401 {"type":"error","error":{"type":"authentication_error"}}', AUTH),
        ("claude", "stdout", "API Error: 400 Field required\nSee the docs.", REJECTED),
        ("claude", "stdout", "API Error: 500 is what it printed.\n" + "More. " * 100, None),
        ("claude", "stdout", "It said:\nAPI Error: 500", None),
        ("claude", "stdout", "API Error: 200 endpoints were audited", None),
        ("claude", "stdout", "429 Too Many Requests", None),
        ("claude", "stdout", "Rate limit exceeded.", None),
        ("claude", "stdout", "Credit balance is too low", QUOTA),
        ("codex", "stdout", "■ unexpected status 402 Payment Required: no", QUOTA),
        ("codex", "stdout", "API Error: 404 Not Found", None),
        ("codex", "stderr", "ERROR: unexpected status 401 Unauthorized\n", None),
        ("gemini", "stderr", "[ERROR] Model stream ended without a finish reason.", UNAVAILABLE),
        ("gemini", "stderr", "[ERROR] [IDEClient] Failed to connect\n", None),
        ("gemini", "stdout", "[ERROR] Model stream ended without a finish reason.", None),
        ("opencode", "stdout", '{"type":"error","error":{"name":"ProviderAuthError"}}\n', None),
    ],
)
def test_at_exit_0_only_the_agents_own_error_line_fails_a_wrapper(agent, stream, text, label):
    assert replay(agent, (stream, text)).label == label


@pytest.mark.parametrize("agent", AGENTS)
def test_a_wrappers_second_run_of_its_agent_must_finish_too(agent):
    first, second = (
        Recording(agent, name).text("stdout").splitlines(keepends=True) for name in ("ok", "tool+ok")
    )
    for run in (second, first):  # in a new session, and in the same
        for lines, label in ((run, None), (run[:-1], "agent-failed"), (run[:1], "agent-failed")):
            assert replay(agent, *(("stdout", line) for line in first + lines)).label == label


def test_an_agent_that_we_asked_for_events_does_not_succeed_without_them():
    assert replay("claude", ("stdout", "Hello\n"), form=Form.TEXT).label == "agent-failed"


def test_a_wrapper_may_talk_around_the_agents_object():
    lines = Recording("gemini", "truncated.object").lines
    assert replay("gemini", ("stdout", "Starting\n"), *lines, ("stdout", "\nBye\n")).label == UNAVAILABLE


def test_a_lone_surrogate_or_invalid_utf8_does_not_hide_an_event():
    line = json.dumps(DONE | {"result": "cut \ud83d BAD"}).encode().replace(b"BAD", b"\xff")
    assert replay("claude", INIT, ("stdout", line), form=Form.TEXT).printed == "cut ? \ufffd\n".encode()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def spoil(value, data):
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 4)):
        key = data.draw(st.sampled_from(sorted(value) if isinstance(value, dict) else range(len(value))))
        value[key] = spoil(value[key], data)
        return value
    return data.draw(JSON)


@settings(max_examples=100)
@given(st.sampled_from(RECORDINGS), st.sampled_from(Form), st.data())
def test_a_field_of_any_type_still_gives_an_ending(recording, form, data):
    lines = [
        (stream, json.dumps(spoil(json.loads(text), data)) + "\n" if text.startswith('{"') else text)
        for stream, text in recording.lines[-6:]
    ]
    assert replay(recording.agent, *lines, code=1, form=form).ending.failure.detail


@pytest.mark.parametrize("stray", ["\ufeff", " ", "\x1b[?25h", "installing..."])
def test_an_event_counts_after_what_another_program_left_on_its_line(stray):
    lines = Recording("codex", "tool+ok").text("stdout").splitlines(keepends=True)
    replayed = replay("codex", *(("stdout", stray + line) for line in lines), form=Form.TEXT)
    assert (replayed.label, replayed.state.tools_ran) == (None, True)


@pytest.mark.parametrize("recording", RECORDINGS, ids=str)
def test_passing_over_lines_in_bulk_loses_nothing(recording, monkeypatch):
    def observed():
        return replay(recording.agent, *recording.lines, code=recording.code).observations

    sieved = observed()
    monkeypatch.setattr(spec_of(recording.agent).dialect, "wants_stderr", lambda self, lines: True)
    assert observed() == sieved
