import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopline.agents.catalog import AGENTS
from stopline.dialects.command import Form
from stopline.runs import observations as seen
from stopline.runs.record import Decision
from tests.support.recordings import AUTH, QUOTA, RECORDINGS, REJECTED, THROTTLED, UNAVAILABLE, Recording
from tests.support.replay import replay

INIT = {"type": "system", "subtype": "init", "session_id": "s"}
DONE = {"type": "result", "subtype": "success", "is_error": False, "result": "Done."}
GEMINI_INIT = {"type": "init", "timestamp": "2027-01-01T00:00:00.000Z", "session_id": "s"}
GEMINI_DONE = {"type": "result", "status": "success"}


def played(agent, name, **options):
    recording = Recording(agent, name)
    return replay(agent, *recording.lines, code=recording.code, **options)


def delta(text, second=0):
    return {
        "type": "message",
        "role": "assistant",
        "content": text,
        "timestamp": f"2027-01-01T00:00:0{second}.100Z",
    }


def claude_calls(name, parent=None):
    block = {"type": "tool_use", "id": "call", "name": name, "input": {"description": "Look"}}
    return {"type": "assistant", "message": {"content": [block]}, "parent_tool_use_id": parent}


@pytest.mark.parametrize("recording", RECORDINGS, ids=str)
def test_a_recording_gets_its_label_however_its_bytes_arrive(recording):
    whole, split = played(*recording), played(*recording, piece=7)
    assert whole.label == recording.label
    assert split.ending == whole.ending
    assert whole.state.tools_ran == ("+" in recording.name)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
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


def test_claudes_object_has_the_fields_of_its_own():
    bare = json.loads(Recording("claude", "ok.object").text("stdout"))
    assert json.loads(played("claude", "ok", form=Form.OBJECT).printed).keys() == bare.keys()


def test_claudes_verbose_object_lists_its_messages_without_the_partial_ones():
    listed = json.loads(played("claude", "tool+ok.partial", form=Form.ARRAY).printed)
    assert [event["type"] for event in listed] == ["system", "assistant", "user", "assistant", "result"]


def test_geminis_object_has_its_response_and_token_counts():
    ours = json.loads(played("gemini", "ok", form=Form.OBJECT).printed)
    bare = json.loads(Recording("gemini", "ok.object").text("stdout"))
    assert (list(ours), ours["response"]) == (list(bare), bare["response"])
    for model, counts in ours["stats"]["models"].items():
        assert counts["tokens"].items() <= bare["stats"]["models"][model]["tokens"].items()


def test_gemini_succeeds_after_a_false_start_and_prints_it_as_it_does_alone():
    run = played("gemini", "truncated-x1", form=Form.TEXT)
    assert (run.label, run.printed) == (None, b"The answer The answer is 42.\n")


@pytest.mark.parametrize(
    "deltas", [[delta("tick tock "), delta("tick tock ")], [delta("The first. "), delta("The second.", 5)]]
)
def test_words_that_gemini_may_have_meant_are_kept(deltas):
    assert replay("gemini", GEMINI_INIT, *deltas, GEMINI_DONE).ending.answer == "".join(
        d["content"] for d in deltas
    )


def test_gemini_offers_its_session_only_once_a_response_is_whole():
    assert played("gemini", "quota").state.session is None
    assert played("gemini", "tool+quota").state.session


@pytest.mark.parametrize("first", ["stdout", "stderr"])
def test_the_order_in_which_the_two_pipes_are_read_changes_nothing(first):
    for recording in (recording for recording in RECORDINGS if recording.code is not None):
        lines = sorted(recording.lines, key=lambda line: line[0] != first)
        assert replay(recording.agent, *lines, code=recording.code).ending == played(*recording).ending, (
            recording
        )


@pytest.mark.parametrize(
    ("severity", "message"),
    [("error", "Maximum session turns exceeded"), ("warning", "Loop detected, stopping execution")],
)
def test_gemini_stopped_half_way_by_its_own_guard_is_no_success(severity, message):
    halt = {"type": "error", "severity": severity, "message": message}
    failure = replay("gemini", GEMINI_INIT, delta("So far"), halt, GEMINI_DONE).ending.failure
    assert (failure.label, failure.detail) == ("agent-failed", message)


@pytest.mark.parametrize(("agent", "name"), [("claude", "auth"), ("codex", "auth"), ("codex", "payment")])
def test_a_dead_key_is_stopped_by_the_second_notice(agent, name):
    recording = Recording(agent, name)
    notices = [
        at for at, (_, text) in enumerate(recording.lines) if "api_retry" in text or "Reconnecting" in text
    ]
    ending = replay(agent, *recording.lines[: notices[1] + 1], code=None).ending
    assert (ending.decision, ending.ended_by) == (Decision.STOP, "verdict")


def test_a_status_in_the_providers_words_is_not_codexs_own():
    notice = {
        "type": "error",
        "message": "Reconnecting... 1/5 (stream error: upstream said unexpected status 402)",
    }
    assert replay("codex", {"type": "turn.started"}, notice, code=None).ending.ended_by == "limit"


def test_an_item_that_codex_adds_later_may_be_a_tool():
    item = {"type": "item.completed", "item": {"id": "1", "type": "novel_call"}}
    assert replay("codex", {"type": "turn.started"}, item, {"type": "turn.completed"}).state.tools_ran


def test_claudes_stated_cause_is_kept_and_decides_nothing():
    words = "I gave up: 429 insufficient_quota, usage limit reached."
    failure = replay("claude", INIT, DONE | {"is_error": True, "result": words}, code=1).ending.failure
    assert (failure.label, failure.agent_stated) == ("agent-failed", words)
    assert replay("claude", ("stdout", words), code=1).label == "agent-failed"


def test_claudes_turn_limit_is_its_own_failure():
    limit = {
        "subtype": "error_max_turns",
        "is_error": True,
        "errors": ["Reached maximum number of turns (1)"],
    }
    run = replay("claude", INIT, DONE | limit, code=1, form=Form.TEXT)
    assert (run.label, run.printed) == ("agent-failed", b"Error: Reached max turns (1)")


@pytest.mark.parametrize(("status", "label"), [("rejected", QUOTA), ("allowed_warning", THROTTLED)])
def test_claudes_spent_plan_is_known_by_its_reset(status, label):
    limit = {"status": status, "resetsAt": 1798779600}
    event = {"type": "rate_limit_event", "rate_limit_info": limit, "written_at": "2027-01-01T00:00:00Z"}
    first, *rest = Recording("claude", "usage_limit").lines
    assert replay("claude", first, event, *rest, code=1).label == label


def test_claude_may_compact_after_an_overflow_and_finish():
    *overflow, _ = Recording("claude", "overflow").lines
    assert replay("claude", *overflow, {"type": "system", "subtype": "compact_boundary"}, DONE).label is None


@pytest.mark.parametrize(
    ("fields", "answer"), [({"structured_output": {"a": 1}}, '{"a":1}'), ({"num_turns": 0}, None)]
)
def test_structured_output_and_slash_commands_are_not_empty_answers(fields, answer):
    ending = replay("claude", INIT, DONE | {"result": ""} | fields).ending
    assert (ending.failure, ending.answer) == (None, answer)


def test_an_earlier_turn_does_not_excuse_an_unfinished_one():
    assert replay("claude", INIT, DONE, claude_calls("Bash")).label == "agent-failed"


def test_a_failed_subagent_is_marked_and_the_run_goes_on():
    run = played("claude", "child+quota")
    assert [ended.failed for ended in run.seen(seen.DescendantEnded)] == [True]
    assert all(report.descendant for report in run.seen(seen.FailureReported))


def test_the_clock_rests_while_claude_waits_for_a_background_task():
    task = {"type": "system", "subtype": "task_started", "task_id": "t"}
    assert replay("claude", INIT, task, DONE, code=None).state.halt is None
    assert replay("claude", INIT, task, code=None).label == "timed-out"


@pytest.mark.parametrize(("tool", "label"), [("Bash", "agent-failed"), ("Agent", "timed-out")])
def test_the_clock_rests_for_a_tool_but_not_for_a_subagent(tool, label):
    assert replay("claude", INIT, claude_calls(tool), code=None).label == label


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
        ("claude", "stdout", "Credit balance is too low", None),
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
    monkeypatch.setattr(AGENTS[recording.agent].dialect, "minds", lambda self, lines: True)
    assert observed() == sieved
