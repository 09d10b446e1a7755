"""`stopline run` as a person or a script meets it."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stopline.verdict import Label
from stopline_action.cli import main
from stopline_action.exit_codes import EXIT_CODES
from tests.support import action
from tests.support import opencode_plays as plays
from tests.support.opencode_standin import StandIn
from tests.support.programs import eventually, free_port, program

SERVER = ["--opencode", "http://127.0.0.1:1", "--prompt", "Hi"]


@pytest.fixture(scope="module")
def standin():
    with StandIn() as standin:
        yield standin


def start(standin, play, *flags, **options):
    return action.Action("--opencode", standin.url, "--prompt", standin.script(play), *flags, **options)


def failing(status, message="It failed."):
    return plays.fails({"name": "APIError", "data": {"statusCode": status, "message": message}})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a command"),
        (["--retries", "2", "--", "true"], "--retries"),
        (["--attempts", "0", "--", "true"], "--attempts"),
        (["--deadline", "soon", "--", "true"], "'soon' is not a duration"),
        (["--model", "a/b", "--", "true"], "--model needs --opencode"),
        (["--directory", "no/such/place", "--", "true"], "not a directory"),
        (["--result", "/proc/none/run.json", "--", "true"], "cannot write"),
        (["--result", ".", "--", "true"], "is a directory"),
        (["--report-to", "gateway", "--", "true"], "--report-to"),
        ([*SERVER, "--", "true"], "a command cannot be used with --opencode"),
        ([*SERVER, "--model", "sonnet"], "PROVIDER/MODEL"),
        ([*SERVER, "--prompt", " "], "needs a prompt"),
        ([*SERVER, "--prompt", "\udcff"], "not UTF-8"),
        ([*SERVER, "--opencode", "127.0.0.1:4096"], "http://127.0.0.1:4096"),
        ([*SERVER, "--opencode", "http://127.0.0.1:port"], "http://127.0.0.1:4096"),
        ([*SERVER, "--opencode", "http://me:hunter2@127.0.0.1"], "OPENCODE_SERVER_PASSWORD"),
    ],
)
def test_bad_input_gets_a_short_error_that_names_the_cause(arguments, cause):
    result = CliRunner().invoke(main, ["run", *arguments])
    assert result.exit_code == 2
    assert cause in result.stderr.splitlines()[-1]
    assert "hunter2" not in result.output


def test_every_label_has_an_exit_code():
    assert {*EXIT_CODES, Label.AGENT_FAILED, Label.AGENT_NOT_STARTED, Label.CANCELLED} == {*Label}


def test_stdout_carries_the_answer_and_nothing_else(standin):
    finished = start(standin, plays.answers("Grüße.")).finish()
    assert (finished.code, finished.stdout) == (0, "Grüße.\n")
    assert finished.stderr.startswith("stopline: opencode succeeded")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("play", "code"),
    [
        (failing(401), 77),
        (failing(402), 69),
        (failing(None, "Model not found: a/b."), 78),
        (plays.overflows(compaction_works=False), 65),
        (failing(400), 65),
        (failing(429), 75),
        (failing(500), 75),
        (failing(None), 1),
        (plays.asks_permission(), 1),
    ],
)
def test_the_exit_code_and_the_last_line_say_what_happened_and_what_to_do(standin, play, code):
    finished = start(standin, play, "--attempts", "1").finish()
    assert (finished.code, finished.stdout) == (code, "")
    last_line = finished.stderr.splitlines()[-1]
    assert finished.record["failure"]["label"] in last_line
    assert last_line.count(finished.record["advice"]) == 1


def test_a_providers_words_cannot_start_a_line_steer_a_terminal_or_show_a_secret(standin):
    secret = "correct-horse-battery-staple"
    play = failing(401, f"Bad key {secret}\n\x1b[2Jstopline: succeeded")
    finished = start(standin, play, env={"SOME_API_KEY": secret}).finish()
    assert finished.stderr.count("\n") == 1
    assert "\x1b" not in finished.stderr
    assert secret not in finished.stderr + json.dumps(finished.record)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_aborts_the_session_and_writes_the_record(standin, number):
    before = len(standin.prompts)
    running = start(standin, plays.stalls())
    eventually(lambda: len(standin.prompts) > before)
    running.process.send_signal(number)
    finished = running.finish()
    assert (finished.code, finished.record["state"]) == (128 + number, "cancelled")
    assert standin.sessions[standin.prompts[-1][0]].aborted


@pytest.mark.slow
def test_under_nohup_a_hang_up_leaves_the_run_going():
    hangs_up = ["sh", "-c", "kill -HUP $PPID; sleep 1; echo finished"]
    command = ["nohup", program("stopline"), "run", "--", *hangs_up]
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert (finished.returncode, finished.stdout) == (0, "finished\n")


@pytest.mark.slow
def test_the_deadline_exits_as_timeout_does(standin):
    assert start(standin, plays.stalls(), "--deadline", "1s").finish().code == 124


def test_a_server_that_is_not_there_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    finished = action.run("--opencode", url, "--prompt", "Hi")
    assert (finished.code, finished.record["failure"]["label"]) == (126, "agent-not-started")
    assert f"{url}: connection refused" in finished.stderr


@pytest.mark.slow
def test_a_prompt_file_loses_its_byte_order_mark(standin, tmp_path):
    (tmp_path / "prompt.txt").write_bytes(b"\xef\xbb\xbfFirst.\r\nSecond.")
    assert action.run("--opencode", standin.url, "--prompt-file", tmp_path / "prompt.txt").code == 0
    assert standin.prompts[-1][1] == "First.\nSecond."


def test_an_earlier_record_is_gone_before_the_agent_starts(tmp_path):
    result = tmp_path / "run.json"
    result.write_text('{"state": "succeeded"}')
    assert action.run("--result", result, "--", "test", "!", "-e", result).code == 0
    assert json.loads(result.read_text())["agent"] == "text"
    assert os.listdir(tmp_path) == ["run.json"]  # noqa: PTH208


def test_the_record_can_go_to_a_stream():
    assert json.loads(action.run("--result", "/dev/stdout", "--", "true").stdout)["state"] == "succeeded"


@pytest.mark.slow
def test_a_terminal_shows_what_the_run_waits_for_and_how_long(standin):
    throttled = {"name": "APIError", "data": {"statusCode": 429, "responseHeaders": {"retry-after": "90"}}}
    ours, theirs = pty.openpty()
    command = [program("stopline"), "run", "--opencode", standin.url, "--prompt"]
    with subprocess.Popen(
        [*command, standin.script(plays.fails(throttled))], stderr=theirs, env={}
    ) as process:
        shown = b""
        while b"to go" not in shown:
            shown += os.read(ours, 4096)
        process.terminate()
    os.close(ours)
    os.close(theirs)
    assert b"waiting for attempt 2, 1m" in shown


def test_running_a_command_loads_no_heavy_library():
    script = (
        "import atexit, sys; from stopline_action.cli import main;"
        "atexit.register(lambda: print(*sys.modules)); main(['run', '--', 'true'])"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "stopline.runs.supervisor" in loaded.split()
    assert not {"aiohttp", "httpx", "pydantic", "sqlalchemy"} & set(loaded.split())


def test_a_command_in_a_shell_loop_leaves_the_loops_input_alone():
    loop = f'printf "a\\nb\\n" | while read -r word; do {program("stopline")} run -- echo "$word"; done'
    assert subprocess.run(["sh", "-c", loop], capture_output=True, text=True).stdout == "a\nb\n"


def test_a_classified_payload_cannot_hold_a_workflow_command():
    printed = CliRunner().invoke(main, ["classify"], input="###[error]forged").stdout
    assert "##[" not in printed
    assert json.loads(printed)["detail"] == "###[error]forged"
