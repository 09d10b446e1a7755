import json

import pytest

from stopline.agents.command_line import Form
from stopline.agents.qwen.dialect import QwenDialect
from stopline.runs import observations as seen
from tests.support.command_lines import line
from tests.support.labels import AUTH, QUOTA, THROTTLED
from tests.support.recordings import Recording
from tests.support.replay import played, replay

INIT = {"type": "system", "subtype": "init", "uuid": "s", "session_id": "s"}
DONE = {"type": "result", "subtype": "success", "is_error": False, "result": "Done.", "num_turns": 2}
DENIED = 'This "run_shell_command" invocation was denied by permission rules.'


def call(content, is_error=True):
    use = {"type": "tool_use", "id": "c", "name": "run_shell_command", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": "c", "is_error": is_error, "content": content}
    return {"type": "assistant", "message": {"content": [use]}}, {
        "type": "user",
        "message": {"content": [result]},
    }


@pytest.mark.parametrize(
    ("content", "is_error", "state"),
    [
        (DENIED, False, "succeeded"),
        ("Command: make\nExit Code: 2", True, "failed"),
        (DENIED, True, "refused"),
        ('Qwen Code requires permission to use "edit", but that permission was declined.', True, "refused"),
        ("[Operation Cancelled] Reason: it was stopped", True, "interrupted"),
    ],
)
def test_a_calls_outcome_is_read_from_its_result(content, is_error, state):
    run = replay("qwen", INIT, *call(content, is_error), DONE)
    assert [(c.name, c.input) for c in run.seen(seen.ToolStarted)] == [("run_shell_command", "make")]
    assert [ended.state for ended in run.seen(seen.ToolEnded)] == [state]


def test_a_subagents_failure_does_not_end_the_turn():
    use = {"type": "tool_use", "id": "a", "name": "agent", "input": {"description": "Look"}}
    failed = DONE | {"is_error": True, "duration_ms": 0, "error": {"message": "[API Error: 401 No.]"}}
    run = replay("qwen", INIT, {"type": "assistant", "message": {"content": [use]}}, failed, DONE)
    assert (run.label, run.seen(seen.FailureReported)) == (None, [])


def test_its_error_in_the_answer_is_neither_progress_nor_printed():
    run = played("qwen", "inband_mid.partial", form=Form.TEXT)
    assert ("".join(progress.text for progress in run.seen(seen.Progress)), run.printed) == (
        "The answer ",
        b"",
    )


def test_its_text_and_its_array_are_printed_as_it_prints_them():
    def outline(array):
        return [(event["type"], list(event)) for event in json.loads(array)]

    assert played("qwen", "ok.partial", form=Form.TEXT).printed.decode() == Recording("qwen", "ok.text").text(
        "stdout"
    )
    bare = Recording("qwen", "ok.array").text("stdout")
    assert outline(played("qwen", "ok.partial", form=Form.ARRAY).printed) == outline(bare)


@pytest.mark.parametrize(
    ("stream", "text", "label"),
    [
        ("stderr", "[API Error: 401 Incorrect API key provided.]\n", AUTH),
        ("stdout", "[API Error: 429 Rate limit reached.]\nPlease wait and try again later.\n", THROTTLED),
        (
            "stderr",
            "Quota exhausted: Your weekly quota is exhausted. It will reset at 07-27 09:25 UTC.\n",
            QUOTA,
        ),
        ("stdout", "It printed [API Error: 401 No.] twice.\n", None),
        ("stdout", "[API Error: 500] is what the log shows.\n", None),
    ],
)
def test_at_exit_0_only_its_own_error_line_fails_a_wrapper(stream, text, label):
    assert replay("qwen", (stream, text)).label == label


def test_a_resume_drops_the_prompt_and_gets_what_is_left_of_each_budget():
    budgets = "--max-session-turns 10 --max-tool-calls=3 --max-wall-time 2m"
    resumed = line("qwen", f"fix it -c --fork-session {budgets} -o stream-json").resumed("s")
    words = line("qwen", " ".join(resumed)).with_budgets_less(turns=4, calls=5, seconds=30)
    left = "--max-session-turns 6 --max-tool-calls 0 --max-wall-time 90"
    assert " ".join(words) == f"{left} -o stream-json --resume s"


@pytest.mark.parametrize("option", ["--no-chat-recording", "--chat-recording=false", "--worktree w"])
def test_a_session_that_it_cannot_find_again_is_not_resumed(option):
    assert line("qwen", "-p hi").resumable
    assert not line("qwen", f"-p hi {option}").resumable


def test_the_tap_takes_only_a_named_address_and_keeps_dashscope_known(route):
    assert "OPENAI_BASE_URL" not in route("qwen", "hi").environment
    url = "https://dashscope.aliyuncs.com/compatible-mode/v1"
    routed = route("qwen", "--openai-base-url", url)
    assert routed.arguments[1] == routed.environment["DASHSCOPE_PROXY_BASE_URL"] == f"tap:{url}"


@pytest.mark.parametrize(("limit", "ending"), [(50, seen.OutputLimitReached), (51, seen.TurnFinished)])
def test_without_traces_the_output_limit_is_known_by_its_tokens(limit, ending):
    told = []
    dialect = QwenDialect(told.append, None)
    response = {"usage": {"completion_tokens": 50}}
    dialect.log_entry(
        {"context": {"promptId": "s########0"}, "request": {"max_tokens": limit}, "response": response}
    )
    dialect.event({"type": "result", "result": "Part"}, ())
    dialect.end(0)
    assert type(told[-1]) is ending
