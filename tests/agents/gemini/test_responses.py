"""Gemini CLI's dialect with its recorded responses and its session file."""

import json

import pytest

from stopline import classify_provider_failure, terminal_signal_from_payload
from stopline.agents.command_line import Form
from stopline.agents.gemini.dialect import GeminiDialect
from stopline.agents.gemini.stats import Stats
from stopline.agents.gemini.tools import GeminiToolCalls
from stopline.runs import observations as seen
from stopline.runs.record import Usage

COUNTS = {"promptTokenCount": 100, "candidatesTokenCount": 5, "thoughtsTokenCount": 20}
DONE = {"type": "result", "status": "success"}


def response(part, reason=None):
    chunk = {"candidates": [{"content": {"parts": [part]}, "finishReason": reason}], "usageMetadata": COUNTS}
    return {"method": "generateContentStream", "response": [chunk]}


def text(content, reason):
    return [{"type": "message", "role": "assistant", "content": content}, response({"text": content}, reason)]


def saved(status, output=""):
    result = [{"functionResponse": {"id": "t", "response": {"output": output}}}]
    return {"toolCalls": [{"id": "t", "name": "run_shell_command", "status": status, "result": result}]}


USE = {"type": "tool_use", "tool_id": "t", "tool_name": "run_shell_command", "parameters": {"command": "ls"}}
RESULT = {"type": "tool_result", "tool_id": "t", "status": "success"}
CALL = [USE, response({"functionCall": {}}, "STOP"), RESULT]


class Gemini(list):
    """The observations that some events, recorded responses and saved messages give."""

    def __init__(self, *lines, hooks=False, stats=None):
        self.printed = bytearray()
        self.hold, self.drop_held = self.printed.extend, self.printed.clear
        dialect = GeminiDialect(self.append, self, Form.OBJECT)
        dialect.has_hook, dialect.stats = lambda _: hooks, stats or Stats()
        for line in ({"type": "init", "session_id": "s", "model": "m"}, *lines):
            if "type" in line:
                dialect.event(line, ())
            elif "method" in line:
                dialect.records([line])
            else:
                dialect.calls.saved(line)

    def of(self, kind):
        return [observation for observation in self if type(observation) is kind]

    @property
    def failure(self):
        (report,) = self.of(seen.FailureReported)
        assert type(self[-1]) is seen.TurnFailed
        return classify_provider_failure(terminal_signal_from_payload(report.payload)).kind


@pytest.mark.parametrize(
    ("reason", "kind"),
    [(None, "truncated"), ("SAFETY", "content_filter"), ("RECITATION", "content_filter"), ("NEW", "unknown")],
)
def test_half_an_answer_is_no_success_and_no_finished_step(reason, kind):
    gemini = Gemini(*CALL, *text("Half", reason), DONE)
    assert (gemini.failure, len(gemini.of(seen.StepFinished))) == (kind, 1)
    assert "error" in json.loads(gemini.printed)


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        (text("Half", "MAX_TOKENS"), seen.OutputLimitReached("Half")),
        ([response({"text": ""}), *text("Whole", "STOP")], seen.TurnFinished("Whole")),
        ([*text("Who", None), *text("Whole", "STOP")], seen.TurnFinished("Whole")),
        ([*CALL, text("Who", None)[0], *text("Whole", "MAX_TOKENS")], seen.OutputLimitReached("Whole")),
        ([*text("Again", "STOP"), *text("Again", "STOP")], seen.TurnFinished("AgainAgain")),
        ([*CALL, response({"text": ""}, "STOP")], seen.TurnFinished("", ended_empty=True)),
    ],
)
def test_the_last_response_decides_how_the_turn_ended(lines, ending):
    gemini = Gemini(*lines, DONE)
    assert (gemini[-1], gemini.of(seen.SessionKnown)) == (ending, [("s",)])


def test_text_that_a_hook_may_have_added_is_kept():
    assert (
        Gemini(text("Note. ", None)[0], *text("Whole", "STOP"), DONE, hooks=True)[-1].answer == "Note. Whole"
    )


def test_a_request_that_never_left_overflowed_unless_a_hook_may_have_stopped_it():
    assert Gemini(*CALL, DONE).failure == "context_overflow"
    assert Gemini(*CALL, DONE, hooks=True)[-1] == seen.TurnFinished("")
    assert Gemini(*CALL, saved("success", "x" * (4 << 20)), DONE, hooks=True).failure == "context_overflow"


def test_without_a_recording_silence_after_a_tool_is_still_no_answer():
    assert Gemini(USE, RESULT, DONE)[-1] == seen.TurnFinished("", ended_empty=True)
    assert Gemini(USE, RESULT, DONE, hooks=True)[-1] == seen.TurnFinished("")


def test_the_session_is_known_before_the_first_tool_ends():
    assert Gemini(USE).of(seen.SessionKnown)


def test_tokens_include_thinking_and_side_requests_and_count_once():
    side = {"method": "generateContent", "response": {"usageMetadata": COUNTS}}
    totals = {"stats": {"total_tokens": 250, "input_tokens": 200, "output_tokens": 10}}
    reports = Gemini(side, *text("Done", "STOP"), DONE | totals).of(seen.UsageReported)
    assert {report.response: report.usage for report in reports} == dict.fromkeys("12", Usage(100, 25, 0))
    assert [report.usage for report in Gemini(DONE | totals).of(seen.UsageReported)] == [Usage(200, 50, 0)]


def test_the_object_counts_an_attempt_that_was_stopped():
    stats = Stats()
    Gemini(*CALL, stats=stats)
    totals = {"stats": {"models": {"m": {"input_tokens": 7}}}}
    printed = json.loads(Gemini(*text("Done", "STOP"), DONE | totals, stats=stats).printed)["stats"]
    assert (printed["models"]["m"]["tokens"]["prompt"], printed["tools"]["totalCalls"]) == (107, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_the_session_file_gives_a_commands_exit_code_and_whole_result(order):
    def ended(output, group):
        whole = saved("success", f"Output: {output}\nProcess Group PGID: {group}\n</untrusted_context>")
        (call,) = Gemini(USE, saved("scheduled"), *[RESULT, whole][::order]).of(seen.ToolEnded)
        return call

    assert (ended("a\nExit Code: 3", 1).state, ended("Exit Code: 3\na", 1).state) == ("failed", "succeeded")
    assert ended("a", 1).result_hash == ended("a", 2).result_hash != ended("b", 1).result_hash


@pytest.mark.parametrize(
    ("name", "error", "state"),
    [
        ("read_file", "policy_violation", "refused"),
        ("write_file", "tool_not_registered", "refused"),
        ("invented", "tool_not_registered", "failed"),
    ],
)
def test_a_tool_that_is_not_allowed_is_refused(name, error, state):
    gemini = Gemini(USE | {"tool_name": name}, RESULT | {"status": "error", "error": {"type": error}})
    assert [call.state for call in gemini.of(seen.ToolEnded)] == [state]


def test_a_call_that_a_stop_cancelled_is_interrupted():
    assert [call.state for call in Gemini(USE, saved("cancelled"), RESULT).of(seen.ToolEnded)] == [
        "interrupted"
    ]


def test_a_subagents_calls_are_told_once_and_it_ends_with_the_call_that_started_it():
    told = []
    calls = GeminiToolCalls(told.append)
    calls.start(USE | {"tool_name": "invoke_agent"})
    for status in ("scheduled", "success", "success"):
        calls.saved_by_subagent("kid", saved(status))
    calls.end(RESULT)
    kinds = [seen.DescendantStarted, seen.ToolStarted, seen.ToolEnded, seen.DescendantEnded]
    assert [type(observation) for observation in told if observation.descendant == "kid"] == kinds
