"""What `stopline run` prints, when its readers are slow, its disk is full or a CI service reads it."""

import json
import re
import subprocess
import time

import pytest

from stopline.agents.spool import Spool
from tests.support import action
from tests.support.agents import launch
from tests.support.github_runner import obeyed_commands, read_outputs
from tests.support.jobs import write_tool
from tests.support.programs import PATH, program
from tests.support.recordings import Recording


@pytest.mark.slow
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_slow_reader_neither_times_a_run_out_nor_loses_output(stream):
    script = "head -c 5000000 /dev/zero" + " >&2" * (stream == "stderr")
    running = action.Action("--inactivity", "1s", "--", "sh", "-c", script)
    first = getattr(running.process, stream).buffer.raw.read(1)
    time.sleep(2)
    done = running.finish()
    assert (done.code, len(first) + getattr(done, stream).count("\0")) == (0, 5_000_000)


def test_quiet_leaves_only_stoplines_own_lines_and_the_record_keeps_the_rest():
    done = action.run("--quiet", "--", "sh", "-c", "echo answer; printf noise >&2")
    assert (done.stdout, done.record["attempts"][0]["stderr"]) == ("answer\n", "noise")
    assert re.fullmatch(r"stopline: the command succeeded after \S+, 1 attempt\n", done.stderr)


def test_the_last_line_starts_a_line():
    assert action.run("--", "sh", "-c", "printf open >&2").stderr.startswith("open\nstopline: ")


def test_a_commands_record_has_its_prompt(tmp_path):
    Recording("claude", "ok").script(fake := tmp_path / "claude")
    assert action.run("--", fake, "-p", "Fix it", "--model", "opus").record["prompt"] == "Fix it"
    fake.write_text(fake.read_text().replace("\n", "\ncat > /dev/null\n", 1))
    assert action.run("--", fake, "-p", "Fix it", stdin="The log.").record["prompt"] == "Fix it\n\nThe log."


@pytest.mark.parametrize("room", [0, 1_500_000, 10**9])
def test_what_does_not_fit_in_the_temporary_folder_stays_in_memory(tmp_path, monkeypatch, room):
    with (tmp_path / "file").open("w+b", buffering=0) as file:

        class Filling:
            fileno, close = file.fileno, file.close

            def write(self, data):
                if file.tell() >= room:
                    raise OSError(28, "No space left on device")
                return file.write(data[: room - file.tell()])

        monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: Filling())
        spool, pieces = Spool(), [bytes([number]) * 700_001 for number in range(8)]
        for piece in pieces:
            spool.add(piece)
        assert b"".join(spool) == b"".join(pieces)


def test_a_long_answer_is_printed_whole_with_no_room_for_a_temporary_file(tmp_path):
    lines = Recording("claude", "ok").text("stdout").replace("The answer is 42.", "x" * 3_000_000)
    (tmp_path / "events").write_text(lines)
    (tmp_path / "claude").write_text("#!/bin/sh\ncat events\n")
    (tmp_path / "claude").chmod(0o755)
    script = ["sh", "-c", "ulimit -f 100; stopline run -- ./claude -p Hi < /dev/null"]
    done = subprocess.run(script, env={"PATH": PATH}, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, len(done.stdout)) == (0, 3_000_001), done.stderr


def test_a_full_stderr_does_not_change_the_exit_code():
    script = f"{program('stopline')} run -- sh -c 'exit 9' 2>/dev/full"
    assert subprocess.run(["sh", "-c", script], env={"PATH": PATH}).returncode == 9


def test_an_unwritable_runner_temp_only_moves_the_record(tmp_path):
    env = {"PATH": PATH, "GITHUB_ACTIONS": "true", "RUNNER_TEMP": "/dev/null/none", "TMPDIR": str(tmp_path)}
    env["GITHUB_OUTPUT"] = str(tmp_path / "output")
    assert subprocess.run([program("stopline"), "run", "--", "true"], env=env).returncode == 0
    [result] = tmp_path.glob("*.json")
    assert read_outputs(tmp_path / "output")["result-file"] == str(result)
    assert json.loads(result.read_text())["state"] == "succeeded"


@pytest.mark.slow
def test_a_real_agents_calls_are_logged_and_folded_on_github(simulator, tmp_path):
    job = launch(
        "claude", simulator.url("job-3+overloaded,at=2,times=1"), tmp_path, tools=True, retries=False
    )
    write_tool(job.cwd, then='[ "$1" != 3 ]')
    env = job.env | {"GITHUB_ACTIONS": "true"}
    done = action.run("--", *job.argv, "--model", "sonnet", env=env, cwd=job.cwd)
    assert done.stdout == "The answer is 42.\n"
    assert obeyed_commands(done.stderr) == ([("group", f"claude, attempt {n}") for n in (1, 2)], False)
    calls = re.findall(r"  > Running step (\d)\.\n  (\w+) +\S+s  Bash: sh ./tool.sh (\d)", done.stderr)
    assert calls == [("1", "ok", "1"), ("2", "ok", "2"), ("3", "failed", "3")]
    assert re.search(r"succeeded after \S+, 2 attempts, 3 tool calls, 4,200 tokens", done.stderr)
