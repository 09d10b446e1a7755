"""Codex's dialect with its session files. The rows are cut down from those of the real one."""

import json

import pytest

from stopline.agents.codex.dialect import CodexDialect
from stopline.agents.codex.rollout import created_at
from stopline.agents.codex.tools import call_ended, call_started, item_started
from stopline.runs import observations as seen
from stopline.runs.record import Usage

OLD_TURN, ROOT, TURN, CHILD, CHILDS_TURN = (f"01a2d599-100{n}-7000-8000-000000000000" for n in range(5))
TOKENS = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 5}
RESPONDED = {"type": "token_usage_record", "payload": {"usage": TOKENS}}
COMMAND = {"type": "item.started", "item": {"id": "1", "type": "command_execution", "command": "ls"}}


def note(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def said(text):
    return item("message", role="assistant", content=[{"text": text}])


BEGAN = [note("task_started", turn_id=TURN), note("item_completed", item={"type": "UserMessage"})]
CALLED = [
    item("function_call", call_id="c", name="sleep", arguments="{}"),
    RESPONDED,
    item("function_call_output", call_id="c", output="Sleep completed."),
]
ENDED = note("task_complete")


class Codex(list):
    """The observations so far."""

    hold = drop_held = staticmethod(lambda *_: None)

    def __init__(self, *rows):
        self.dialect = CodexDialect(self.append, self)
        self.prints({"type": "thread.started", "thread_id": ROOT})
        self.saves(*rows)

    def prints(self, event):
        self.dialect.event(event, ())

    def saves(self, *rows, thread=ROOT):
        self.dialect.rows(thread, rows)

    def of(self, kind):
        return [observation for observation in self if type(observation) is kind]


def test_a_threads_id_begins_with_its_time():
    assert (created_at("01a2d597-f213-78f2-8f3f-1136ec297992"), created_at("../x")) == (1798879834.643, 0)


def test_each_call_and_response_is_told_once_and_an_earlier_turns_never():
    codex = Codex(note("task_started", turn_id=OLD_TURN), *CALLED, ENDED, *BEGAN, *CALLED)
    codex.prints(COMMAND)
    codex.saves(said("Done."), RESPONDED, ENDED)
    codex.prints({"type": "turn.completed", "usage": {"input_tokens": 300}})
    codex.dialect.end(0)
    assert [(call.name, call.may_run_long) for call in codex.of(seen.ToolStarted)] == [("sleep", True)]
    assert [report.usage for report in codex.of(seen.UsageReported)] == [Usage(100, 5, 60)] * 2


def test_a_tool_that_only_the_events_show_still_rules_out_a_fresh_start():
    codex = Codex(*BEGAN)
    codex.prints(COMMAND)
    codex.dialect.end(None)
    assert len(codex.of(seen.ToolStarted)) == 1


def test_a_subagent_counts_without_the_history_that_it_inherits():
    # No file's path: Codex names a subagent by its place under the root agent.
    codex = Codex(*BEGAN, note("item_completed", item={"agent_thread_id": CHILD, "agent_path": "/root/kid"}))
    codex.saves(*BEGAN, *CALLED, note("task_started", turn_id=CHILDS_TURN), *CALLED, ENDED, thread=CHILD)
    assert codex.of(seen.DescendantStarted) == [(CHILD, "kid")]
    assert [call.descendant for call in codex.of(seen.ToolStarted)] == [CHILD]
    assert (len(codex.of(seen.UsageReported)), codex.of(seen.DescendantEnded)) == (1, [(CHILD, False)])


def test_the_end_of_a_turn_waits_for_the_file():
    codex = Codex(*BEGAN)
    codex.prints({"type": "turn.failed", "error": {"message": "no"}})
    codex.saves(*CALLED, ENDED)
    assert type(codex[-1]) is seen.TurnFailed


@pytest.mark.parametrize(
    ("rows", "ending", "steps"),
    [
        pytest.param(BEGAN[:1], (None, False), 0, id="a hook blocked the prompt"),
        pytest.param([*BEGAN, RESPONDED], ("", False), 0, id="empty at once"),
        pytest.param([*BEGAN, *CALLED, said(" "), RESPONDED], ("", True), 1, id="empty after a tool"),
        pytest.param([*BEGAN, *CALLED], ("", False), 1, id="a hook ended the turn after a tool"),
    ],
)
def test_a_turn_without_an_answer_is_empty_only_if_the_provider_was(rows, ending, steps):
    codex = Codex(*rows, ENDED)
    codex.prints({"type": "turn.completed"})
    assert ((codex[-1].answer, codex[-1].ended_empty), len(codex.of(seen.StepFinished))) == (ending, steps)


def test_a_hook_that_blocks_the_request_to_continue_leaves_the_job_unfinished():
    codex = Codex(BEGAN[0], ENDED)
    codex.dialect.used_before = Usage(100, 5)
    codex.prints({"type": "turn.completed", "usage": TOKENS})
    assert type(codex[-1]) is seen.TurnFailed


def ran(code=0, output="", chunk="1e7dbc", took=0.01):
    return f"Chunk ID: {chunk}\nWall time: {took} seconds\nProcess exited with code {code}\nOutput:\n{output}"


def script(ending, text):
    return [{"text": f"Script {ending}\nWall time 0.1 seconds\nOutput:\n"}, {"text": text}]


def ended(output, logged=True):
    return call_ended("c", {"output": output}, None, logged=logged)


@pytest.mark.parametrize(
    ("output", "logged", "state"),
    [
        (ran(0, "Process exited with code 1\napproval request failed"), True, "succeeded"),
        (ran(1, "Permission denied"), True, "failed"),
        (ran(1, "touch: Read-only file system"), False, "refused"),
        ("failed to parse function arguments: missing field `cmd`", False, "failed"),
        ("unsupported call: nosuch", False, "failed"),
        ('exec_command failed: CreateProcess { message: "Rejected(\\"approval', True, "refused"),
        ("approval request failed", False, "refused"),
        ("Wall time: 3.1 seconds\naborted by user", False, "interrupted"),
        ("aborted before dispatch", False, "interrupted"),
        (script("completed", '{"exit_code":2,"output":""}'), True, "failed"),
        (script("failed", "Script error:\nCommand blocked by PreToolUse hook: no"), False, "refused"),
    ],
)
def test_a_calls_state_is_read_from_codexs_own_words(output, logged, state):
    assert ended(output, logged).state == state


def test_results_match_without_their_ids_and_timings_and_a_poll_never_does():
    assert ended(ran()).result_hash == ended(ran(chunk="ffffff", took=1.5)).result_hash
    assert ended(ran()).result_hash != ended(ran(output="more")).result_hash
    scripts = [script("completed", json.dumps({"chunk_id": n, "wall_time_seconds": n})) for n in (1, 2)]
    assert ended(scripts[0]).result_hash == ended(scripts[1]).result_hash
    assert ended(ran(took=5.001)).result_hash is None


def test_a_script_is_shown_by_its_commands_and_an_edit_in_an_event_matches_no_other():
    code = r'await tools.exec_command({cmd:"echo \"a\""}); tools.apply_patch("*** Add File: b\n+1")'
    assert call_started("c", {"name": "exec", "input": code}, None).input == 'echo "a"; b'
    edit = item_started({"type": "file_change", "changes": [{"path": "b", "kind": "update"}]})
    assert (edit.input, edit.input_hash) == ("b", None)
