"""Claude Code beyond one plain turn: background tasks, hooks, timers and conversations."""

import asyncio
import json
import os

import pytest

from stopline.agents.claude.command_line import ClaudeCommandLine
from stopline.agents.command_line import Form
from stopline.runs.record import Decision
from stopline.runs.seam import Turn
from tests.agents.claude.events import END, INIT, START, STOP, TEXT, calls, result, says, system
from tests.support.command_lines import command_agent
from tests.support.replay import replay

CONVERSATION = "-p --input-format stream-json --output-format stream-json --verbose"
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


@pytest.mark.parametrize(
    ("given", "remaining"),
    [
        ("--max-budget-usd 1 --max-turns=5", "--max-budget-usd 0.75 --max-turns 2"),
        ("--max-budget-usd 0.2 --max-turns 3", "--max-budget-usd 0.000001 --max-turns 1"),
        ("--max-budget-usd 10.25 --max-turns 0", "--max-budget-usd 10 --max-turns 0"),
        ("--max-budget-usd much --max-turns many", "--max-budget-usd much --max-turns many"),
    ],
)
def test_a_later_attempt_gets_what_remains_of_claudes_own_limits(given, remaining):
    assert ClaudeCommandLine(given.split()).within_its_limits(0.25, 3) == remaining.split()


def test_claude_is_not_asked_to_fall_back_from_a_model_to_itself():
    line = ClaudeCommandLine(["-p", "--model", "opus", "--fallback-model", "sonnet"]).with_model("sonnet")
    assert line.options.words() == ["-p", "--model", "sonnet"]


def timer(name, details, **arguments):
    return calls(name, arguments, tool_use_result=details)


WAKE_UP = timer("ScheduleWakeup", {"scheduledFor": 120_000})
CRON = timer("CronCreate", {"id": "c"})


def turn_at(minute):
    return result("Later."), INIT | {"written_at": f"1970-01-01T00:0{minute}:00Z"}


@pytest.mark.parametrize(
    ("events", "rests"),
    [
        ([*WAKE_UP, *turn_at(2)], False),
        ([*WAKE_UP, *turn_at(1)], True),  # something else woke it early
        ([*WAKE_UP, *timer("ScheduleWakeup", {}, stop=True)], False),
        ([*CRON, *turn_at(2)], True),
        ([*CRON, *timer("CronDelete", {}, id="c")], False),
        ([*timer("CronCreate", {"id": "c", "nextFireAt": 60_000}, recurring=False), *turn_at(1)], False),
    ],
)
def test_a_timer_rests_the_clock_only_until_it_has_fired(events, rests):
    assert (replay("claude", INIT, *events, result("Done."), code=None).rested) == rests


def test_a_turn_that_a_timer_starts_can_stall():
    assert replay("claude", INIT, *CRON, *turn_at(2), code=None).label == "timed-out"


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
    agent, minutes = command_agent([str(script), "-p"], environment=os.environ), []

    class Link:
        order = asyncio.Event().wait

        async def commit(self, handle): ...

        def observe(self, observation):
            minutes.append(agent.traits.inactivity / 60)

    for events, limit in (([begins], 60), ([begins, ends], 15)):
        await agent.attempt(Turn("run", 1, "".join(f"{json.dumps(event)}\n" for event in events)), Link())
        assert minutes[-1] == limit
