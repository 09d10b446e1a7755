"""Any command under the real `stopline run`."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support.action import Action, run
from tests.support.programs import PATH, eventually, program
from tests.support.recordings import Recording

FLAKY = "cat >> seen; echo try; test -e tried && exit; touch tried; echo 'API Error: 529 Busy' >&2; exit 1"
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1], shell=True);"
    "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss;"
    "print(peak >> (20 if sys.platform == 'darwin' else 10))"
)


def shell(script, cwd=None):
    return subprocess.run(
        ["bash", "-c", script], env={"PATH": PATH}, cwd=cwd, capture_output=True, timeout=200
    )


def test_an_agent_that_exits_9_fails_with_its_code_and_its_last_words():
    done = run("--", "sh", "-c", "echo half; seq 5000 >&2; echo broken > /dev/stderr; exit 9")
    (attempt,) = done.record["attempts"]
    assert (done.code, done.stdout, attempt["exit_code"]) == (9, "half\n", 9)
    assert (attempt["failure"]["label"], attempt["failure"]["agent_stated"]) == ("agent-failed", "half")
    assert attempt["stderr"].rstrip().endswith("5000\nbroken")
    assert len(attempt["stderr"]) <= 2000


@pytest.mark.parametrize(
    ("argv", "code", "words"),
    [
        (["false"], 1, "without detail"),
        (["sh", "-c", "kill -9 $$"], 137, "137"),
        (["no-such-agent"], 127, "command not found"),
        (["/"], 126, "Permission denied"),
    ],
)
def test_a_failure_with_no_output_still_says_why(argv, code, words):
    done = run("--", *argv)
    assert done.code == code
    assert words in done.record["failure"]["detail"]


@pytest.mark.parametrize(("own", "code"), [(0, 0), (1, 69)])
def test_stderr_labels_a_text_command_but_only_its_exit_code_fails_it(own, code):
    error = json.dumps({"error": {"code": "insufficient_quota", "message": "No more."}})
    assert run("--", "sh", "-c", f"echo '{error}' >&2; exit {own}").code == code


def test_an_ordinary_failure_keeps_its_exit_code():
    done = run("--", "sh", "-c", "echo 'curl: (22) The requested URL returned error: 503' >&2; exit 22")
    assert (done.code, done.record["failure"]["label"]) == (22, "agent-failed")


@pytest.mark.parametrize(("agent", "line"), [("codex", "ERROR: no patch"), ("opencode", "Error: no patch")])
def test_a_wrappers_own_error_line_leaves_it_its_exit_code(agent, line):
    assert run("--agent", agent, "--", "sh", "-c", f"echo {line} >&2; exit 9").code == 9


def test_a_script_with_no_interpreter_line_runs_as_it_does_in_a_shell(tmp_path):
    (script := tmp_path / "job").write_text("echo $1\n")
    script.chmod(0o755)
    assert run("--directory", tmp_path, "--", "./job", "ran").stdout == "ran\n"


@pytest.mark.parametrize(
    ("content", "code", "words"), [(b"#!/bin/sh\r\n", 127, "CRLF"), (b"\x7fELF\0\0", 126, "format")]
)
def test_a_program_that_cannot_start_says_why(tmp_path, content, code, words):
    (script := tmp_path / "job").write_bytes(content)
    script.chmod(0o755)
    done = run("--", script)
    assert (done.code, words in done.record["failure"]["detail"]) == (code, True)


@pytest.mark.parametrize("given", ["", "LC_CTYPE=C.UTF-8"])
def test_the_command_gets_the_users_locale_and_not_pythons(given):
    assert (
        shell(f"{given} stopline run -- printenv LC_CTYPE").stdout
        == shell(f"{given} printenv LC_CTYPE").stdout
    )


def test_variables_may_stand_before_the_command(tmp_path):
    Recording("codex", "ok").script(tmp_path / "real")
    (fake := tmp_path / "codex").write_text('#!/bin/sh\ntest "$A" = b/c && exec ./real\n')
    fake.chmod(0o755)
    done = run("--", "A=b/c", fake, "exec", "hi", cwd=tmp_path)
    assert (done.code, done.record["agent"]) == (0, "codex")


def test_a_text_command_is_not_retried_unless_asked(tmp_path):
    done = run("--", "sh", "-c", FLAKY, cwd=tmp_path)
    assert (done.code, len(done.record["attempts"]), done.record["tools_ran"]) == (75, 1, True)


@pytest.mark.slow
@pytest.mark.parametrize("feeding", ["cat input | {}", "{} < input"])
def test_stdin_is_replayed_to_a_fresh_attempt(tmp_path, feeding):
    (tmp_path / "input").write_bytes(data := os.urandom(3 << 20))
    assert (
        shell(feeding.format(f"stopline run --attempts 2 -- sh -c {shlex.quote(FLAKY)}"), tmp_path).returncode
        == 0
    )
    assert (tmp_path / "seen").read_bytes() == data * 2


def test_stdin_and_stdout_stream_without_waiting_for_their_end():
    running = Action("--", "sh", "-c", "read a; echo got $a; read b")
    print("one", file=running.process.stdin, flush=True)
    assert running.process.stdout.readline() == "got one\n"
    print("two", file=running.process.stdin, flush=True)
    assert running.process.wait(60) == 0  # with its stdin still open
    running.finish()


def test_invalid_utf8_passes_through_and_the_record_stays_json(tmp_path):
    done = shell(r"stopline run --result r -- printf 'a\377\0b'", tmp_path)
    assert done.stdout == b"a\xff\0b"
    assert json.loads((tmp_path / "r").read_text())["answer"].startswith("a\ufffd")


def test_a_shells_process_substitution_reaches_the_command():
    assert shell("stopline run -- cat <(echo config)").stdout == b"config\n"


def test_a_child_that_passes_output_on_gets_to_finish():
    assert run("--", "bash", "-c", "exec > >(sleep 0.1; cat); echo late").stdout == "late\n"


def test_a_text_command_learns_that_its_reader_left(tmp_path):
    done = shell("stopline run --result r -- yes | head -1", tmp_path)
    assert (done.stdout, b"Traceback" in done.stderr) == (b"y\n", False)
    assert json.loads((tmp_path / "r").read_text())["attempts"][0]["exit_code"] == 141


@pytest.mark.parametrize("closing", ["| true", ">&-", "<&- 2>&-"])
def test_an_agent_finishes_with_our_streams_closed(tmp_path, closing):
    Recording("codex", "ok").script(tmp_path / "codex")
    shell(f"stopline run --result r -- ./codex exec --json hi {closing}", tmp_path)
    assert json.loads((tmp_path / "r").read_text())["state"] == "succeeded"


def test_an_answer_lost_to_a_full_disk_is_no_success():
    assert shell("stopline run -- echo answer > /dev/full").returncode == 74


def test_a_stuck_reader_does_not_delay_a_cancel():
    running = Action("--", "yes")
    running.process.stdout.read(1)
    running.process.send_signal(signal.SIGTERM)
    assert running.process.wait(60) == 143
    running.finish()


def test_a_command_that_is_no_run_keeps_the_terminal(tmp_path):
    (fake := tmp_path / "codex").write_text("#!/bin/sh\ntest -t 0 && test -t 1 && touch on-terminal\n")
    fake.chmod(0o755)
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    subprocess.run([program("stopline"), "run", "--", fake, "login"], cwd=tmp_path, timeout=60, **streams)
    os.close(ours), os.close(theirs)
    assert eventually((tmp_path / "on-terminal").exists, timeout=0)


@pytest.mark.slow
def test_only_the_last_attempts_answer_is_printed(tmp_path):
    Recording("gemini", "truncated").script(tmp_path / "first")
    Recording("gemini", "ok").script(tmp_path / "second")
    (fake := tmp_path / "gemini").write_text(
        "#!/bin/sh\ntest -e tried && exec ./second\ntouch tried; exec ./first\n"
    )
    fake.chmod(0o755)
    done = run("--", fake, "-p", "hi", cwd=tmp_path)
    assert (done.code, done.stdout, len(done.record["attempts"])) == (0, "The answer is 42.\n", 2)


@pytest.mark.parametrize("name", ["truncated.text", "tool+quota"])
def test_a_wrapper_gets_no_flags_and_no_retry_that_could_repeat_a_tool(tmp_path, name):
    recording = Recording("gemini", name)
    replaying = recording.script(tmp_path / "agent")
    done = run("--agent", "gemini", "--", "sh", "-c", f"test $# = 0 && exec {replaying}", "wrapper")
    assert (done.stdout, done.record["failure"]["label"]) == (recording.text("stdout"), recording.label)
    assert (len(done.record["attempts"]), done.record["attempts"][0]["session"]) == (1, None)


def test_agent_text_turns_an_agents_name_off(tmp_path):
    fake = Recording("gemini", "truncated").script(tmp_path / "gemini")
    assert run("--agent", "text", "--", fake, "-p", "hi").code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "source", "size"),
    [
        ("", "head -c 1000000000 /dev/zero", 10**9),
        ("--agent claude", "head -c 300000000 /dev/zero", 3 * 10**8),
        (
            "--agent codex",
            """printf '{"a":"'; head -c 50000000 /dev/zero | tr '\\0' x; echo '"}'""",
            50_000_009,
        ),
    ],
)
def test_output_of_any_size_passes_in_bounded_memory(flags, source, size):
    script = f"stopline run {flags} -- sh -c {shlex.quote(source)} | wc -c"
    passed, megabytes = shell(shlex.join([sys.executable, "-c", PEAK, script])).stdout.split()
    assert int(passed) == size
    assert int(megabytes) < 80
