"""The real Claude Code under `stopline run`, against the simulator."""

import json

import pytest

from tests.support.agents import launch
from tests.support.jobs import once_each, step_runs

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


TOOL = "echo ran $1 >> tool.log\n"


def test_claudes_own_result_counts_every_attempt(start):
    scenario = "job-3+server,at=2,times=1+output_limit,at=answer,times=4"
    job = start("claude", scenario, form="object", tools=True, retries=False, tool=TOOL)
    done = job.finish()
    printed, usage = json.loads(done.stdout), done.record["usage"]
    assert (done.code, len(done.record["attempts"]), step_runs(job.job.cwd)) == (0, 3, once_each(3))
    assert printed["result"] == "".join(f"Part {n} of the answer. " for n in range(1, 5)) + ANSWER.strip()
    assert (printed["num_turns"], printed["usage"]["output_tokens"]) == (8, 400)
    assert (usage["input_tokens"], usage["cost_usd"]) == (8000, pytest.approx(printed["total_cost_usd"]))


@pytest.mark.parametrize(
    ("limit", "ending"),
    [(["--max-budget-usd", "0.045"], "budget_exhausted"), (["--max-turns", "16"], "max_turns")],
)
def test_claudes_own_limits_hold_across_a_stop(start, limit, ending):
    """The loop is stopped after ten responses or a few more, and the whole job takes twenty."""
    done = start("claude", "job-9+loop,at=1", options=limit, form="object", tools=True, tool="").finish()
    assert [attempt["reason"] for attempt in done.record["attempts"]] == ["start", "loop"]
    assert (done.code, json.loads(done.stdout)["terminal_reason"]) == (1, ending)


def test_a_spent_quota_behind_claudes_bare_429_is_believed_once_it_lasts(simulator, tmp_path):
    spent = simulator.store({"error": {"code": "insufficient_quota", "message": "No credit."}}, 429, {})
    url = simulator.url(f"job-2+{spent},at=2")
    done = launch("claude", url, tmp_path, tools=True).supervised("--deadline=1m")
    assert (done.code, "No credit." in done.stderr) == (69, True)


def test_a_saved_state_goes_on_in_another_home(simulator, tmp_path):
    url, codes = simulator.url("job-3+quota,at=3,times=1"), []
    for machine in ("first", "second"):
        job = launch("claude", url, tmp_path / machine, tools=True)
        (job.cwd / "tool.sh").write_text(f"echo ran $1 >> {tmp_path}/tool.log\n")
        codes.append(job.supervised("--state", tmp_path / "state").code)
    assert (codes, step_runs(tmp_path)) == ([69, 0], once_each(3))


def test_a_claude_that_keeps_no_history_is_not_resumed_and_keeps_the_providers_label(simulator, tmp_path):
    job = launch("claude", simulator.url("job-2+server,at=2,times=1"), tmp_path, tools=True, retries=False)
    done = job.supervised(CLAUDE_CODE_SKIP_PROMPT_HISTORY="1")
    assert (done.code, len(done.record["attempts"])) == (75, 1)
