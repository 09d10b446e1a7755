"""Claude Code beyond one plain turn: background tasks, hooks, timers and conversations."""

import asyncio
import json
import os

import pytest

from stopline.agents.claude.command_line import ClaudeCommandLine
from stopline.agents.command import command_agent
from stopline.agents.command_line import Form
from stopline.runs.record import Decision
from stopline.runs.seam import Turn
from tests.support.replay import replay

CONVERSATION = "-p --input-format stream-json --output-format stream-json --verbose"


def system(subtype, **fields):
    return {"type": "system", "subtype": subtype, **fields}


def result(text, **fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": text, **fields}


def says(*blocks, stop_reason=None):
    return {"type": "assistant", "message": {"content": list(blocks), "stop_reason": stop_reason}}


def calls(name):
    outcome = {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "call"}]}}
    return says({"type": "tool_use", "id": "call", "name": name}), outcome


INIT = system("init", session_id="s")
START = {"type": "stream_event", "event": {"type": "message_start"}}
END = {"type": "stream_event", "event": {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}}
STOP = {"type": "stream_event", "event": {"type": "message_stop"}}
TEXT = {"type": "text", "text": "Done."}
FEEDBACK = {"type": "user", "hook_feedback": {"event": "Stop"}}
WORKFLOW = system("task_started", task_id="w", task_type="local_workflow")
ITS_TOOL = {"task_id": "t", "owned_by_subagent": True}
NO_MODEL = result("model: nope-1", is_error=True, terminal_reason="api_error", api_error_status=404)


@pytest.mark.parametrize(
    ("turns", "printed"),
    [
        (["One.", "Two."], "One.\n\nTwo.\n"),
        (["One.\n", "Two.\n"], "One.\n\nTwo.\n"),
        (["One.", " \n"], "One.\n"),
        (["", "Two."], "Two.\n"),
    ],
)
def test_the_turn_that_a_background_task_starts_does_not_replace_the_answer(turns, printed):
    run = replay("claude", INIT, *map(result, turns), form=Form.TEXT)
    assert (run.printed.decode(), run.ending.answer.strip()) == (printed, printed.strip())


def test_the_json_object_is_the_last_turns():
    run = replay("claude", INIT, result("One."), result("Two."), form=Form.OBJECT)
    assert json.loads(run.printed)["result"] == "Two."


@pytest.mark.parametrize("form", [Form.TEXT, Form.OBJECT, Form.ARRAY])
def test_a_failure_to_start_stays_off_stdout(form):
    failed = result("", subtype="error_during_execution", is_error=True, startup_failure_reason="no_session")
    run = replay("claude", failed, code=1, form=form)
    assert (run.printed, run.label) == (b"", "agent-failed")


@pytest.mark.parametrize(
    ("events", "rests"),
    [
        ([START, END, STOP], True),  # its Stop hooks run
        ([START, END], False),
        ([START, END, STOP, FEEDBACK], False),
        ([START, END, STOP, START, STOP], False),
        ([START, END, STOP, system("status", status="requesting")], False),
        ([START, END, STOP, result("Done.")], False),
        ([system("hook_started", hook_id="h")], True),
        ([system("hook_started", hook_id="h"), system("hook_response", hook_id="h")], False),
        ([system("hook_started", hook_id="h"), START], False),
        ([*calls("ScheduleWakeup"), result("Later.")], True),
        ([*calls("ScheduleWakeup"), result("Later."), START], False),
        ([WORKFLOW, START, END, STOP], False),
        ([WORKFLOW, system("task_started", **ITS_TOOL), START], True),
        ([WORKFLOW, system("task_started", **ITS_TOOL), system("task_notification", **ITS_TOOL)], False),
        ([WORKFLOW, system("task_started", **ITS_TOOL, is_backgrounded=True)], False),
    ],
)
def test_the_clock_rests_only_while_no_provider_is_awaited(events, rests):
    assert replay("claude", INIT, *events, code=None).rested == rests


def test_a_hook_is_no_tool_so_a_retry_starts_afresh():
    run = replay("claude", system("hook_started", hook_id="h"), INIT, START, END, STOP, result(""))
    assert run.ending.decision is Decision.RETRY


def test_an_answer_counts_although_the_model_adds_nothing_after_a_stop_hook():
    ending = replay("claude", INIT, says(TEXT), FEEDBACK, result("")).ending
    assert (ending.failure, ending.answer) == (None, "Done.")


def test_cuts_that_an_unstreamed_repeat_mends_are_not_cuts_in_a_row():
    mended = [START, says(TEXT, stop_reason="end_turn"), FEEDBACK]
    assert replay("claude", INIT, *mended * 5, result("Done.")).label is None


def test_a_conversation_waits_for_its_caller():
    assert replay("claude", INIT, result("One."), code=None, arguments=CONVERSATION).state.halt is None


def test_a_conversations_caller_may_mend_a_failed_turn():
    mended = replay("claude", INIT, NO_MODEL, says(TEXT), result("Done."), arguments=CONVERSATION).ending
    assert (mended.failure, mended.answer) == (None, "Done.")
    left = replay("claude", INIT, result("One."), NO_MODEL, code=1, arguments=CONVERSATION)
    assert (left.label, left.ending.decision) == ("model-not-found", Decision.RESUME)


@pytest.mark.parametrize(
    ("turns", "label"),
    [
        ([result("Prose.")], "agent-failed"),
        ([result("", structured_output={}), result("Noted.")], None),
    ],
)
def test_a_schema_must_be_answered(turns, label):
    assert replay("claude", INIT, *turns, arguments="-p hi --json-schema {}").label == label


def test_a_budget_is_not_spent_again_by_a_resumed_session():
    assert not ClaudeCommandLine(["-p", "hi", "--max-budget-usd", "1"]).resumable


@pytest.mark.parametrize(
    ("begins", "ends"),
    [
        (system("status", status="compacting"), system("status", status=None)),
        calls("Agent"),
    ],
)
async def test_work_that_is_not_streamed_gets_the_limit_for_whole_messages(tmp_path, begins, ends):
    (script := tmp_path / "claude").write_text("#!/bin/sh\nexec cat\n")
    script.chmod(0o755)
    agent, minutes = command_agent([str(script), "-p"], environment=os.environ, console=False), []

    class Link:
        order = asyncio.Event().wait

        async def commit(self, handle): ...

        def observe(self, observation):
            minutes.append(agent.traits.inactivity / 60)

    for events, limit in (([begins], 60), ([begins, ends], 15)):
        await agent.attempt(Turn("run", 1, "".join(f"{json.dumps(event)}\n" for event in events)), Link())
        assert minutes[-1] == limit
