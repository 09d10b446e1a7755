"""The real Claude Code under `stopline run`, against the simulator."""

import json

import pytest

pytestmark = pytest.mark.slow
ANSWER = "The answer is 42.\n"


def test_claude_on_a_bad_key_stops_after_at_most_three_requests(start):
    run = start("claude", "auth")
    assert run.finish().code == 77
    assert len(run.requests) <= 3


@pytest.mark.parametrize("scenario", ["auth-x1", "model-x1"])
def test_claude_is_left_to_get_over_one_401_or_to_switch_model(start, scenario):
    done = start("claude", scenario, "--tap").finish()  # which only adds reasons to stop
    assert (done.code, done.stdout, len(done.record["attempts"])) == (0, ANSWER, 1)
    assert "no traffic" not in done.stderr


def test_claudes_answer_survives_the_turn_that_a_background_task_starts(start):
    call = {"command": "sh ./tool.sh", "run_in_background": True}
    change = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": call}}
    commands = {"PreToolUse": f"echo '{json.dumps(change)}'", "Stop": "touch answered"}
    hooks = {event: [{"hooks": [{"type": "command", "command": line}]}] for event, line in commands.items()}
    task = "until [ -e answered ]; do sleep 0.1; done; sleep 1\n"
    options = ["--settings", json.dumps({"hooks": hooks})]
    done = start("claude", "tool+ok", options=options, tools=True, tool=task).finish()
    assert (done.code, done.stdout) == (0, f"{ANSWER}\n{ANSWER}")
