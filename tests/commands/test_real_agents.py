"""The real Claude Code, Codex, Gemini CLI and OpenCode under `stopline run`, against the simulator."""

import json
import signal
import uuid
from itertools import zip_longest

import psutil
import pytest

from tests.support.action import Action
from tests.support.agents import AGENTS, FORMS, launch
from tests.support.programs import eventually, processes_in

pytestmark = pytest.mark.slow

ANSWER = "The answer is 42.\n"
DECOYS = {
    "decoy_api_error": "API Error: 404 Not Found",
    "decoy_quota": "Usage limit reached. Model not found: x. 429 insufficient_quota",
    "decoy_json": '{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}',
}
ONCE = ("--attempts", "1")


class Run:
    def __init__(self, simulator, folder, agent, scenario, *flags, options=(), stdin="", tool=None, **how):
        self._simulator, self._url = simulator, simulator.url(scenario)
        self.job = job = launch(agent, self._url, folder / uuid.uuid4().hex[:6], *options, **how)
        if tool:
            (job.cwd / "tool.sh").write_text(tool)
        self.action = Action(*flags, "--", *job.argv, env=job.env, cwd=job.cwd, stdin=stdin)
        if not stdin:  # the agents wait for the end of an open pipe
            self.action.process.stdin.close()
            self.action.process.stdin = None

    def finish(self):
        return self.action.finish()

    @property
    def requests(self):
        return self._simulator.requests(self._url)


@pytest.fixture
def start(simulator, tmp_path):
    """Runs that spend their time waiting are started together."""
    started = []

    def start_run(*arguments, **how):
        started.append(Run(simulator, tmp_path, *arguments, **how))
        return started[-1]

    yield start_run
    for run in started:
        run.action.process.terminate()
        run.action.process.wait()


def test_claude_on_a_bad_key_stops_after_at_most_three_requests(start):
    run = start("claude", "auth")
    assert run.finish().code == 77
    assert len(run.requests) <= 3


@pytest.mark.parametrize("scenario", ["auth-x1", "model-x1"])
def test_claude_is_left_to_get_over_one_401_or_to_switch_model(start, scenario):
    done = start("claude", scenario, "--tap").finish()  # which only adds reasons to stop
    assert (done.code, done.stdout, len(done.record["attempts"])) == (0, ANSWER, 1)
    assert "no traffic" not in done.stderr


@pytest.mark.parametrize(("scenario", "code"), [("auth", 77), ("payment", 69)])
def test_codex_stops_by_its_second_notice(start, scenario, code):
    done = start("codex", scenario, form="events").finish()
    assert done.code == code
    assert done.stdout.count("Reconnecting") <= 2


@pytest.mark.parametrize(
    ("agent", "scenario"), [("claude", "usage_limit"), ("codex", "quota"), ("gemini", "inband_quota")]
)
def test_the_tap_learns_what_the_agent_does_not_tell(start, agent, scenario):
    done = start(agent, scenario, "--tap", *ONCE).finish()
    assert (done.code, done.record["failure"]["evidence"]) == (69, "structured")


def test_the_tap_follows_codexs_built_in_provider(simulator, tmp_path):
    url = simulator.url("ok")
    job = launch("codex", url, tmp_path, "-c", "model_provider=openai", "-c", f"openai_base_url={url}/v1")
    done = Action("--tap", "--", *job.argv, env=job.env | {"CODEX_API_KEY": "dummy"}, cwd=job.cwd).finish()
    assert (done.code, done.stdout, "no traffic" in done.stderr) == (0, ANSWER, False)


def test_gemini_fails_on_a_cut_an_empty_or_a_refused_stream(start):
    runs = [start("gemini", scenario, *ONCE) for scenario in ("truncated", "empty", "refusal")]
    endings = [run.finish() for run in runs]
    assert [done.record["attempts"][0]["exit_code"] for done in endings] == [0, 0, 0]
    kinds = [(done.code, done.record["failure"]["kind"]) for done in endings]
    assert kinds == [(75, "truncated"), (75, "empty"), (65, "content_filter")]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_empty_answer_fails(start, agent):
    done = start(agent, "empty", *ONCE).finish()
    assert (done.code, done.record["failure"]["kind"]) == (75, "empty")


def outline(stdout, form):
    """What two runs of one command have in common."""
    if form == "text":
        return stdout
    if form == "object":
        fields = json.loads(stdout)
        return list(fields), fields.get("result") or fields["response"]
    return [json.loads(line)["type"] for line in stdout.splitlines()]


@pytest.mark.parametrize("agent", AGENTS)
def test_decoy_answers_succeed_and_stdout_is_the_bare_agents(start, simulator, tmp_path, agent):
    for (decoy, answer), form in zip_longest(DECOYS.items(), FORMS[agent]):
        run = start(agent, decoy, form=form or "text")
        bare = launch(agent, simulator.url(decoy), tmp_path / form, form=form).bare().stdout if form else None
        done = run.finish()
        assert (done.code, done.record["answer"]) == (0, answer)
        assert outline(done.stdout, form or "text") == (outline(bare, form) if form else f"{answer}\n")


def test_claudes_answer_survives_the_turn_that_a_background_task_starts(start):
    call = {"command": "sh ./tool.sh", "run_in_background": True}
    change = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": call}}
    commands = {"PreToolUse": f"echo '{json.dumps(change)}'", "Stop": "touch answered"}
    hooks = {event: [{"hooks": [{"type": "command", "command": line}]}] for event, line in commands.items()}
    task = "until [ -e answered ]; do sleep 0.1; done; sleep 1\n"
    options = ["--settings", json.dumps({"hooks": hooks})]
    done = start("claude", "tool+ok", options=options, tools=True, tool=task).finish()
    assert (done.code, done.stdout) == (0, f"{ANSWER}\n{ANSWER}")


def test_a_stall_ends_as_timed_out_and_two_rate_limits_then_an_answer_succeed(start):
    """Both do little but wait, so they share that time."""

    def stall(agent):
        for limit in ("15s", "60s"):  # an agent's start is silent too, and on a busy machine it is long
            run = start(agent, "stall", "--inactivity", limit)
            eventually(lambda run=run: run.requests or run.action.process.poll() is not None, 120)
            if run.requests:
                break
        return run

    stalled = {agent: stall(agent) for agent in AGENTS}
    throttled = {agent: start(agent, "rate_limit-x2") for agent in AGENTS}
    for agent, run in stalled.items():
        assert (run.finish().code, len(run.requests)) == (124, 1), agent
        assert not processes_in(run.job.cwd), agent
        eventually(lambda run=run: run.requests[0]["ended_at"])
    for agent, run in throttled.items():
        done = run.finish()
        assert (done.code, done.stdout, len(run.requests)) == (0, ANSWER, 3), agent


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_failure_after_a_tool_is_resumed_and_the_tool_runs_once(start, agent):
    run = start(agent, "tool+server-x1", tools=True, retries=False, prompt=None, stdin="What is the answer?")
    done = run.finish()
    assert (done.code, done.stdout, run.job.tool_runs()) == (0, ANSWER, 1)
    assert [attempt["decision"] for attempt in done.record["attempts"]] == ["resume", "done"]


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_a_failed_first_request_starts_afresh_even_with_a_chosen_session_id(start, agent):
    done = start(agent, "server-x1", options=["--session-id", str(uuid.uuid4())], retries=False).finish()
    assert [attempt["decision"] for attempt in done.record["attempts"]] == ["retry", "done"]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_cancel_during_a_tool_leaves_nothing_running(start, agent):
    run = start(agent, "tool+ok", tools=True, tool="touch started; sleep 600\n")
    eventually((run.job.cwd / "started").exists, 120)
    tree = psutil.Process(run.action.process.pid).children(recursive=True)
    run.action.process.send_signal(signal.SIGTERM)
    assert run.finish().code == 143
    assert [p for p in tree if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []


def test_what_is_no_run_just_runs(start):
    done = start("claude", "ok", options=["--version"]).finish()
    assert (done.code, done.record["agent"]) == (0, "text")
    assert done.stdout.endswith("(Claude Code)\n")
