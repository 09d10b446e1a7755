"""What Claude Code's events show of its work: tool calls, usage, and whether its answer is whole."""

import json

import pytest

from stopline.agents.claude.dialect import ClaudeDialect
from stopline.agents.claude.sessions import ClaudeSessions, used_by_last_process
from stopline.agents.claude.tap_route import why_no_tap
from stopline.agents.command_line import Form
from stopline.agents.session_files import Place
from stopline.agents.spec import Command
from stopline.runs import observations as seen
from stopline.runs.record import Usage
from tests.agents.claude.events import END, INIT, START, STOP, calls, frame, result, says, text
from tests.support.labels import AUTH, OVERFLOW, QUOTA, THROTTLED, UNAVAILABLE
from tests.support.replay import played, replay

FAILS = {"is_error": True}


def meta(decision, **fields):
    return {"tool_result_meta": [{"id": "call", "permission_decision": {"decision": decision}, **fields}]}


def asks(words):
    return {"type": "user", "isSynthetic": True, "message": {"content": [text(words)]}}


def test_a_tool_call_has_its_name_its_input_and_hashes():
    run = played("claude", "tool+ok")
    (started,), (ended,) = run.seen(seen.ToolStarted), run.seen(seen.ToolEnded)
    assert (started.name, started.input, started.may_run_long) == ("Bash", "sh ./tool.sh", True)
    assert (ended.state, None in (started.input_hash, ended.result_hash)) == ("succeeded", False)


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({}, "failed"),
        (meta("accept"), "failed"),
        (meta("reject", non_execution_kind="permission-rule"), "refused"),
        (meta("accept", non_execution_kind="user-rejected"), "interrupted"),
    ],
)
def test_a_refused_call_is_told_from_a_failed_one(fields, state):
    assert replay("claude", INIT, *calls("Read", {}, FAILS, **fields)).seen(seen.ToolEnded)[0].state == state


def test_a_subagents_id_and_time_are_no_part_of_its_result():
    def ask(name):
        return calls("Agent", {}, {"content": name}, tool_use_result={"agentId": name, "content": "No."})

    first, second = replay("claude", INIT, *ask("a"), *ask("b")).seen(seen.ToolEnded)
    assert first.result_hash == second.result_hash


@pytest.mark.parametrize(
    ("name", "before_the_result", "total"),
    [
        ("tool+ok.partial", (18, 14), Usage(18, 14, 0, 0, 0.000352)),
        ("child+ok", (27, 9), Usage(27, 21, 0, 0, 0.000528)),  # whole messages lack their output's count
    ],
)
def test_each_response_counts_once_and_the_result_adds_the_cost(name, before_the_result, total):
    run = played("claude", name)
    responses = {told.response: told.usage for told in run.seen(seen.UsageReported) if told.response}.values()
    assert (
        sum(u.input_tokens for u in responses),
        sum(u.output_tokens for u in responses),
    ) == before_the_result
    assert run.state.used == total


def test_a_resumed_sessions_earlier_use_is_not_counted_again():
    own = {"m": {"inputTokens": 3, "cacheReadInputTokens": 6, "outputTokens": 5, "costUSD": 0.5}}
    done = result("Done.", modelUsage={"m": {"inputTokens": 99}}, model_usage_since_last_result=own)
    assert replay("claude", INIT, done).state.used == Usage(9, 5, 6, None, 0.5)


@pytest.mark.parametrize(
    ("delta", "progress"),
    [
        ({"type": "text_delta", "text": ""}, []),
        ({"type": "thinking_delta", "thinking": " \n"}, []),
        ({"type": "input_json_delta", "partial_json": ""}, []),
        ({"type": "thinking_delta", "thinking": "Hm"}, [""]),
        (
            {"type": "text_delta", "text": " "},
            [" "],
        ),  # it belongs to the answer, and the policy passes it over
    ],
)
def test_an_empty_delta_is_no_progress(delta, progress):
    run = replay("claude", INIT, START, frame("content_block_delta", delta=delta))
    assert [told.text for told in run.seen(seen.Progress)] == progress


@pytest.mark.parametrize(
    ("fields", "empty"),
    [
        ({"terminal_reason": "completed", "stop_reason": "end_turn"}, True),
        ({"terminal_reason": "completed", "stop_reason": "tool_use"}, False),  # the tool ended the turn
        ({"terminal_reason": "completed", "structured_output": {}}, False),
        ({"terminal_reason": "hook_stopped"}, False),
        ({"terminal_reason": "stop_hook_prevented", "stop_reason": "end_turn"}, False),
        ({"terminal_reason": "tool_deferred"}, False),
    ],
)
def test_only_the_providers_empty_response_after_a_tool_is_worth_a_resume(fields, empty):
    run = replay("claude", INIT, *calls("Bash"), result("", **fields))
    assert (run.seen(seen.TurnFinished)[0].ended_empty, run.label) == (empty, UNAVAILABLE if empty else None)


@pytest.mark.parametrize(
    ("request_to_go_on", "answer"),
    [
        ("Output token limit hit. Resume directly — no apology.", "One, two."),
        ("Your response above was cut off mid-stream. Resume directly from where it stops.", "One, two."),
        ("Your response above was cut off mid-stream and only your next message is delivered.", "two."),
    ],
)
def test_an_answer_that_claude_continued_is_printed_whole(request_to_go_on, answer):
    events = (
        INIT,
        says(text("One, "), id="a"),
        asks(request_to_go_on),
        says(text("two."), id="b"),
        result("two."),
    )
    run = replay("claude", *events, form=Form.TEXT)
    assert (run.printed.decode(), run.ending.answer) == (f"{answer}\n", answer)
    assert json.loads(replay("claude", *events, form=Form.OBJECT).printed)["result"] == answer


def test_the_output_limit_is_known_but_a_full_context_window_is_an_overflow():
    def ends_on(words):
        error = says(text(words)) | {"error": "max_output_tokens"}
        return replay("claude", INIT, says(text("One, ")), error, result(words, is_error=True), code=1)

    limit = ends_on("API Error: Claude's response exceeded the 128000 output token maximum.")
    assert limit.seen(seen.OutputLimitReached) == [seen.OutputLimitReached("One, ")]
    assert ends_on("API Error: The model has reached its context window limit.").label == OVERFLOW


@pytest.mark.parametrize(
    ("events", "stop_reason", "label"),
    [
        (
            [says(text("API Error: Connection lost mid-response.")) | {"error": "server_error"}],
            None,
            UNAVAILABLE,
        ),
        ([START, END, STOP, START, STOP], None, UNAVAILABLE),
        ([START, STOP], None, None),  # this provider may never name a stop reason
        ([], "pause_turn", UNAVAILABLE),
        ([], "refusal", "provider-rejected-request"),
    ],
)
def test_half_an_answer_is_no_success_although_claude_says_so(events, stop_reason, label):
    done = result("Half", terminal_reason="completed", stop_reason=stop_reason)
    assert replay("claude", INIT, *calls("Bash"), *events, done).label == label


def test_a_hook_that_blocks_the_request_to_continue_leaves_the_job_failed():
    blocked = result("Blocked.", num_turns=0, prompt_ending={"kind": "blocked_by_hook"})
    assert replay("claude", INIT, blocked).label is None  # the user's own prompt, as without stopline
    told = []
    dialect = ClaudeDialect(told.append, None)
    dialect.results.resumes = True
    dialect.event(blocked, ())
    assert (type(told[-1]), dialect.results.whole(blocked)["is_error"]) == (seen.TurnFailed, True)


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("API Error: Rate limit reached", THROTTLED),
        ("API Error: Request rejected (429) · Please try again later.", THROTTLED),
        ("API Error: Repeated 529 Overloaded errors. The API is at capacity.", UNAVAILABLE),
        ("API Error: Connection error.", UNAVAILABLE),
        ("API Error: Unable to connect to API (ECONNRESET)", UNAVAILABLE),
        ("API Error: The response stopped arriving. The response above may be incomplete.", UNAVAILABLE),
        ("API Error: API returned an empty or malformed response (HTTP 200)", UNAVAILABLE),
        ("Request timed out", UNAVAILABLE),
        ("Invalid API key · Fix external API key", AUTH),
        ("Not logged in · Please run /login", AUTH),
        ("Failed to authenticate. API Error: 401 invalid x-api-key", AUTH),
        ("You've hit your session limit · resets 3:45pm (Europe/London)", QUOTA),
        ("You're out of usage credits · resets Jan 5", QUOTA),
        ("Prompt is too long", OVERFLOW),
        ("API Error: Rate limit reached means that you sent too many requests.", None),
        ("API Error: handling was added to the client.", None),
        ("Invalid API key", None),
        ("Not logged in users are now sent to /login.", None),
        ("Prompt is too long, so I split it in two.", None),
        ("You've hit your stride: all tests pass.", None),
    ],
)
def test_behind_a_wrapper_claudes_own_error_lines_fail_a_run_that_exits_0(line, label):
    assert replay("claude", ("stdout", f"{line}\n")).label == label


@pytest.mark.parametrize(
    ("variables", "tapped"),
    [
        ({}, False),
        ({"ANTHROPIC_BASE_URL": "https://API.anthropic.com/"}, False),
        ({"ANTHROPIC_BASE_URL": "https://llm.example"}, True),
        ({"STOPLINE_TAP_ANTHROPIC": "1"}, True),
    ],
)
def test_the_tap_stays_out_of_the_connection_that_brings_an_organisations_policy(variables, tapped):
    assert (not why_no_tap(Command(["claude"], [], None, variables, True, None))) == tapped


@pytest.mark.parametrize(
    "name", ["../settings.json", "p/other.jsonl", "p/s/../../../settings.json", "/p/s.jsonl", "p/s/.hidden"]
)
def test_a_saved_state_can_replace_no_file_but_its_sessions(tmp_path, name):
    files, place = ClaudeSessions(), Place(["claude"], [], tmp_path, {"HOME": "/home/ci"}, tmp_path)
    assert str(files.destination("s", "p/s/subagents/a.jsonl", place)).startswith(
        "/home/ci/.claude/projects/p/s/"
    )
    with pytest.raises(ValueError, match="no file of"):
        files.destination("s", name, place)


def test_a_stopped_process_cost_what_its_session_gained(tmp_path):
    def saved(cost):
        return {"type": "cost-state", "modelUsage": {"m": {"costUSD": cost, "outputTokens": cost * 10}}}

    def used(*entries):
        lines = (json.dumps(entry, separators=(",", ":")) + "\n" for entry in (says(), *entries))
        (tmp_path / "s.jsonl").write_text("".join(lines))
        return used_by_last_process(tmp_path / "s.jsonl")

    prompt = {"type": "queue-operation", "operation": "enqueue"}
    assert used(saved(1), prompt, says(), saved(1.5)) == Usage(output_tokens=5, cost_usd=0.5)
    assert used(saved(1), prompt, saved(1.5), says()) == Usage(cost_usd=0.5)  # stopped during a response
    assert used(saved(1), prompt, says()) is None  # it was killed
