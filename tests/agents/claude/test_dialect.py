import json

import pytest

from stopline.agents.claude.retries import RetryNotices
from stopline.agents.command_line import Form
from stopline.runs import observations as seen
from tests.support.labels import QUOTA, THROTTLED
from tests.support.recordings import Recording
from tests.support.replay import played, replay

INIT = {"type": "system", "subtype": "init", "session_id": "s"}
DONE = {"type": "result", "subtype": "success", "is_error": False, "result": "Done."}


def claude_calls(name, parent=None):
    block = {"type": "tool_use", "id": "call", "name": name, "input": {"description": "Look"}}
    return {"type": "assistant", "message": {"content": [block]}, "parent_tool_use_id": parent}


def test_claudes_object_has_the_fields_of_its_own():
    bare = json.loads(Recording("claude", "ok.object").text("stdout"))
    assert json.loads(played("claude", "ok", form=Form.OBJECT).printed).keys() == bare.keys()


def test_claudes_verbose_object_lists_its_messages_without_the_partial_ones():
    listed = json.loads(played("claude", "tool+ok.partial", form=Form.ARRAY).printed)
    assert [event["type"] for event in listed] == ["system", "assistant", "user", "assistant", "result"]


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


@pytest.mark.parametrize(("tool", "rests"), [("Bash", True), ("Agent", False)])
def test_the_clock_rests_for_a_tool_but_not_for_a_subagent(tool, rests):
    assert replay("claude", INIT, claude_calls(tool), code=None).rested == rests


@pytest.mark.parametrize(
    ("words", "first_delay", "believed"),
    [
        ("429 Too many tokens per day, please wait before trying again.", 600, [False, False, True, True]),
        ("429 Too many tokens per day, please wait before trying again.", 2300, [False] * 4),
        ("429 Too many requests per minute.", 600, [False] * 4),
        ("", 600, [False] * 4),
    ],
)
def test_a_quotas_words_count_from_the_third_failure_unless_a_wait_was_named(words, first_delay, believed):
    notices = RetryNotices()
    notices.words_behind = lambda _: words
    events = [{"attempt": n + 1, "error_status": 429, "retry_delay_ms": first_delay << n} for n in range(4)]
    assert [notices.report(event).payload["message"] == words for event in events] == believed
