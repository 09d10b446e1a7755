import pytest

from stopline.runs import observations as seen
from tests.support.command_lines import command_agent, line
from tests.support.labels import AUTH, QUOTA, UNAVAILABLE
from tests.support.replay import played, replay


def test_a_status_in_the_providers_words_is_not_codexs_own():
    notice = {
        "type": "error",
        "message": "Reconnecting... 1/5 (stream error: upstream said unexpected status 402)",
    }
    assert replay("codex", {"type": "turn.started"}, notice, code=None).ending.ended_by == "limit"


def test_an_item_that_codex_adds_later_may_be_a_tool():
    item = {"type": "item.completed", "item": {"id": "1", "type": "novel_call"}}
    assert replay("codex", {"type": "turn.started"}, item, {"type": "turn.completed"}).state.tools_ran


BANNER = "OpenAI Codex v0.177.4\nuser\nHello\n"
REJECTED = "ERROR: unexpected status 401 Unauthorized: no\n"


@pytest.mark.parametrize(
    ("stdout", "stderr", "label"),
    [
        ("", BANNER + REJECTED, AUTH),
        (BANNER + REJECTED, "", AUTH),
        ("■ Quota exceeded. Check your plan and billing details.", "", QUOTA),
        ("Reviewer failed to output a response.\n", "", UNAVAILABLE),
        ("The script's own answer\n", BANNER + REJECTED, None),
        (BANNER + REJECTED + "codex\nDone.\n", "", None),
        (BANNER + "codex\nERROR: the build failed\n", "", None),
        ("Quota exceeded. Check your plan and billing details.", "", None),
    ],
)
def test_a_wrapper_that_exits_0_fails_only_on_codexs_own_error(stdout, stderr, label):
    assert replay("codex", ("stderr", stderr), ("stdout", stdout)).label == label


def test_a_review_for_which_the_model_wrote_nothing_is_empty():
    text = "Review was interrupted. Please re-run /review and wait for it to complete."
    message = {"type": "item.completed", "item": {"type": "agent_message", "text": text}}
    run = replay("codex", {"type": "turn.started"}, message, {"type": "turn.completed"})
    assert run.ending.failure.kind == "empty"


def test_without_a_session_file_the_events_give_the_calls_and_the_tokens():
    run = played("codex", "tool+ok")
    assert [call.input for call in run.seen(seen.ToolStarted)] == ["sh ./tool.sh"]
    assert [report.usage.input_tokens > 0 for report in run.seen(seen.UsageReported)] == [True]


@pytest.mark.parametrize(
    ("words", "prompt"),
    [
        ("exec -m x hello", "hello"),
        ("exec -", None),
        ("exec resume ID hello", "hello"),
        ("exec resume ID", None),
        ("exec resume --last hello", "hello"),
        ("review hello", "hello"),
    ],
)
def test_the_prompt_is_told_from_the_other_words(words, prompt):
    assert line("codex", words).prompt == prompt


def test_a_limit_on_tokens_is_refused_without_a_session_file():
    with pytest.raises(ValueError, match="no session file"):
        command_agent(["codex", "exec", "--ephemeral"], counts_tokens=True)


@pytest.mark.parametrize(("last", "empty"), [("command_execution", True), ("a_new_kind", False)])
def test_without_a_session_file_silence_after_a_command_is_an_empty_response(last, empty):
    items = [{"type": "agent_message", "text": "I will run it."}, {"type": last, "id": "1"}]
    events = [{"type": "item.completed", "item": item} for item in items]
    run = replay("codex", {"type": "turn.started"}, *events, {"type": "turn.completed"})
    assert [ending.ended_empty for ending in run.seen(seen.TurnFinished)] == [empty]
