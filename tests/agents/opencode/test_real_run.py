"""`stopline run -- opencode run`, with the real OpenCode on the simulator."""

import json
import re
import signal
import subprocess

import httpx
import pytest

from tests.support import action
from tests.support.jobs import once_each, step_runs, write_tool
from tests.support.opencode_real import environment
from tests.support.programs import eventually, processes_in, program

pytestmark = pytest.mark.slow

ANSWER = "The answer is 42."
COMMAND = ["opencode", "run", "--title", "test", "-m", "mock/model"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    program("opencode")
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start(simulator, home, tmp_path):
    def start(scenario, *words, ours=(), stdin="", **config):
        start.url = simulator.url(scenario)
        start.env = environment(home, {"mock": ("anthropic", start.url)}, **config)
        return action.Action(*ours, "--", *COMMAND, *words, env=start.env, cwd=tmp_path, stdin=stdin)

    yield start
    assert not processes_in(tmp_path)


def bare(env, cwd, *words):
    command = [program("opencode"), *COMMAND[1:], *words]
    return subprocess.run(command, env=env, cwd=cwd, input="", text=True, capture_output=True).stdout


def test_stdout_is_the_bare_commands(start, tmp_path):
    finished = start("decoy_quota", "Hello").finish()
    assert (finished.code, finished.stdout) == (0, bare(start.env, tmp_path, "Hello"))
    assert "Usage limit reached" in finished.stdout


@pytest.mark.parametrize(
    ("decoy", "words"), [("decoy_json", "invalid x-api-key"), ("decoy_api_error", "API Error")]
)
def test_a_requested_event_stream_is_whole_with_the_prompt_on_stdin(start, decoy, words):
    finished = start(decoy, "--format=json", stdin="Hello").finish()
    events = [json.loads(line) for line in finished.stdout.splitlines()]
    assert (finished.code, [event["type"] for event in events]) == (0, ["step_start", "text", "step_finish"])
    assert words in events[1]["part"]["text"]


def test_the_event_stream_of_a_run_with_a_tool_is_the_bare_commands(start, tmp_path):
    def shape(stdout):
        events = map(json.loads, stdout.splitlines())
        return [(event["type"], list(event), sorted(event["part"])) for event in events]

    (tmp_path / "tool.sh").write_text("echo ran\n")
    finished = start("tool+ok", "--format", "json", "Hello").finish()
    assert shape(finished.stdout) == shape(bare(start.env, tmp_path, "--format", "json", "Hello"))
    assert "tool_use" in finished.stdout


def test_two_rate_limits_and_then_an_answer_succeed(start):
    finished = start("rate_limit-x2", "Hello").finish()
    assert (finished.code, finished.stdout) == (0, f"{ANSWER}\n")
    assert "provider-rate-limited" in finished.stderr


def test_a_wait_of_five_hours_is_not_sat_out_nor_is_a_continued_sessions_old_answer_taken(start, simulator):
    assert start("ok", "Hello").finish().code == 0
    finished = start("usage_limit", "--continue", "Go on").finish()
    assert (finished.code, finished.stdout, len(simulator.requests(start.url))) == (69, "", 1)


def test_a_failure_after_a_tool_is_resumed_and_the_tool_runs_once(start, tmp_path):
    (tmp_path / "tool.sh").write_text("echo ran >> tool.log\n")
    finished = start("tool+truncated-x4", "Hello").finish()
    assert [attempt["decision"] for attempt in finished.record["attempts"]] == ["resume", "done"]
    assert finished.stdout.endswith(f"{ANSWER}\n")
    assert (tmp_path / "tool.log").read_text() == "ran\n"


def test_a_job_goes_on_in_a_new_home_and_its_tools_never_see_the_servers_password(simulator, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    write_tool(work, then="env >> ../env")

    def run(home, scenario):
        (tmp_path / home).mkdir()
        env = environment(tmp_path / home, {"mock": ("anthropic", simulator.url(scenario))})
        env["OPENCODE_SERVER_USERNAME"] = "mine"
        return action.run("--state", tmp_path / "state", "--", *COMMAND, "Hello", env=env, cwd=work)

    assert run("first", "job-2+usage_limit,at=2").code == 69
    finished = run("second", "job-2+output_limit,at=answer,times=1")
    assert (finished.stdout, step_runs(work)) == (f"Part 1 of the answer. {ANSWER}\n", once_each(2))
    assert finished.record["tool_calls"][-1]["input"] == "sh ./tool.sh 2"
    variables = (tmp_path / "env").read_text()
    assert "OPENCODE_SERVER_USERNAME=mine" in variables
    assert not re.search("PASSWORD|PRELOAD|RESTORE", variables)


def test_the_private_server_asks_for_its_password_even_after_it_has_hidden_it(start, tmp_path):
    (tmp_path / "tool.sh").write_text("touch started; sleep 600\n")
    running = start("tool+ok", "Hello")
    running.process.stdin.close()
    running.process.stdin = None
    eventually((tmp_path / "started").exists, timeout=120)
    [words] = [p.cmdline() for p in processes_in(tmp_path) if "serve" in p.cmdline()]
    url = f"http://127.0.0.1:{words[words.index('--port') + 1]}/session"
    assert httpx.get(url, trust_env=False, timeout=60).status_code == 401
    running.process.send_signal(signal.SIGINT)
    assert running.finish().code == 130


def test_the_command_refuses_its_own_permissions_and_that_is_no_success(start):
    finished = start("tool+ok", "Hello", permission={"bash": "ask"}).finish()
    assert (finished.code, finished.record["failure"]["label"]) == (1, "permission-denied")


def test_a_bad_config_is_named_at_once_and_not_quoted(start, tmp_path):
    (tmp_path / "opencode.json").write_text('{"provider": {"a": {"options": {"apiKey": "hunter2"}}},,}')
    finished = start("ok", "Hello").finish()
    assert (finished.code, finished.record["failure"]["label"]) == (126, "agent-not-started")
    assert "opencode.json: PropertyNameExpected at line 1" in finished.stderr
    assert "hunter2" not in finished.stderr + json.dumps(finished.record)


def test_the_tap_stops_a_spent_quota_that_opencode_only_calls_a_retry(simulator, home, tmp_path):
    url = simulator.url("quota")
    env = environment(home, {}) | {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy"}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"share": "disabled", "enabled_providers": ["openai"]})
    finished = action.run(
        "--tap", "--", "opencode", "run", "-m", "openai/gpt-5", "Hello", env=env, cwd=tmp_path
    )
    assert finished.code == 69
    # Beside it goes a request for a title, which OpenCode repeats on a timer of its own.
    assert [request["model"] for request in simulator.requests(url)].count("gpt-5") == 1


def test_a_file_is_found_in_the_directory_of_the_run_which_is_followed_as_usual(start, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/notes.txt").write_text("Notes")
    finished = start("usage_limit", "Hello", "--dir", "project", "-f", "notes.txt").finish()
    assert finished.record["failure"]["label"] == "provider-quota-exceeded"


def test_a_command_that_cannot_attach_is_resumed_at_the_output_limit(start, tmp_path):
    write_tool(tmp_path)
    finished = start("job-1+output_limit,at=answer,times=1", "Hello", "-f", ".").finish()
    assert (finished.code, step_runs(tmp_path)) == (0, once_each(1))
    assert finished.stdout == f"Part 1 of the answer. {ANSWER}\n"
