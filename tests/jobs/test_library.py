"""`stopline.run()` and `stopline.arun()`."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import stopline
from tests.support.agents import launch
from tests.support.jobs import once_each, step_runs, write_tool
from tests.support.programs import eventually, program

HANGS = ["sh", "-c", "echo $$ > pid.new; mv pid.new pid; echo started; exec sleep 99"]


def test_it_gives_the_prompt_returns_the_record_and_prints_nothing(tmp_path, capfd):
    record = stopline.run("tr a-z A-Z", prompt="hello", result=tmp_path / "run.json", deadline=60)
    assert (record.state, record.answer, record.prompt) == ("succeeded", "HELLO", "hello")
    assert json.loads((tmp_path / "run.json").read_text())["id"] == record.id
    assert capfd.readouterr() == ("", "")


def test_a_failed_run_is_a_record_too_and_the_log_can_be_asked_for(capfd):
    assert stopline.run(["false"], quiet=False).failure.label == "agent-failed"
    assert capfd.readouterr().err.startswith("stopline: the command failed")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"deadline": "soon"}, ValueError, "deadline: 'soon'"),
        ({"deadline": float("nan")}, ValueError, "deadline"),
        ({"attempts": True}, ValueError, "attempts"),
        ({"prompt": b"hi"}, ValueError, "prompt"),
        ({"env": {"PORT": 1}}, ValueError, "env: PORT must be text"),
        ({"retries": 2}, TypeError, "unknown option 'retries'"),
    ],
)
def test_a_bad_option_raises(options, error, words):
    with pytest.raises(error, match=words):
        stopline.run(["true"], **options)


def test_it_works_in_any_thread_and_calls_back_in_that_one():
    def one(number):
        threads = set()
        record = stopline.run(
            ["cat"], prompt=str(number), on_event=lambda _: threads.add(threading.get_ident())
        )
        return record.answer, threads == {threading.get_ident()}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(one, range(8))) == [(str(number), True) for number in range(8)]


async def test_it_installs_no_signal_handler_and_does_not_mind_a_running_loop():
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]

    before, during = handlers(), []
    stopline.run(["true"], on_event=lambda _: during.append(handlers()))
    await stopline.arun(["true"], on_event=lambda _: during.append(handlers()))
    assert during == [before] * len(during) != []


@pytest.mark.slow
async def test_two_hundred_run_at_once(tmp_path):
    os.mkfifo(tmp_path / "gate")
    gate = os.open(tmp_path / "gate", os.O_RDWR)
    script = "exec 3< gate; touch started.$$; read -r line <&3; cat"
    runs = asyncio.gather(
        *(stopline.arun(["sh", "-c", script], prompt=str(n), directory=tmp_path) for n in range(200))
    )
    await asyncio.to_thread(eventually, lambda: len(list(tmp_path.glob("started.*"))) == 200)
    os.close(gate)
    assert [record.answer for record in await runs] == list(map(str, range(200)))


async def test_a_cancel_stops_the_agent_and_writes_the_record(tmp_path):
    task = asyncio.create_task(stopline.arun(HANGS, directory=tmp_path, result=tmp_path / "run.json"))
    await asyncio.to_thread(eventually, (tmp_path / "pid").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
    assert json.loads((tmp_path / "run.json").read_text())["state"] == "cancelled"


@pytest.mark.parametrize("error", [KeyboardInterrupt, LookupError])
def test_an_exception_in_the_callers_thread_stops_the_agent(tmp_path, error):
    def on_event(event):
        if event.type == "attempt.started":
            eventually((tmp_path / "pid").exists)
            raise error

    with pytest.raises(error):
        stopline.run(HANGS, directory=tmp_path, on_event=on_event)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


async def test_on_event_may_be_a_coroutine_function():
    events = asyncio.Queue()
    record = await stopline.arun(["true"], on_event=events.put)
    assert [events.get_nowait() for _ in range(events.qsize())][-1].record == record


def test_a_fallbacks_value_is_a_secret_that_the_agent_does_not_have_yet():
    env = {"PATH": os.environ["PATH"], "OTHER": "plain-words-only", "COPY": "plain-words-only"}
    record = stopline.run(["sh", "-c", "echo ${OTHER-unset} $COPY"], env=env, fallback_env="KEY=OTHER")
    assert record.answer.split() == ["unset", "[redacted]"]


@pytest.mark.parametrize(
    ("words", "masked"),
    [
        (["MY_TOKEN=plain-words-only"], True),
        (["--openai-api-key", "plain-words-only"], True),
        (["--api-key=plain-words-only"], True),
        (["--mcp-config", '{"env": {"TOKEN": "plain-words-only"}}'], True),
        (["--auth-type", "plain-words-only"], False),
        (["key", "plain-words-only"], False),
    ],
)
def test_a_secret_on_the_command_line_is_masked(words, masked):
    record = stopline.run(["sh", "-c", "echo plain-words-only", "sh", *words])
    assert record.answer == ("[redacted]" if masked else "plain-words-only")


def test_a_path_is_one_word_and_a_check_may_set_a_variable(tmp_path):
    (script := tmp_path / "my agent").write_text('#!/bin/sh\ntest "${CI-1}" = 1')
    script.chmod(0o755)
    assert stopline.run(script, env={"PATH": os.defpath}, verify=["CI=1", script]).state == "succeeded"


def test_a_program_that_is_not_there_is_named_before_it_is_needed(caplog):
    assert stopline.run(["true"], fallback_command="no-such-agent exec", verify="true").state == "succeeded"
    assert caplog.messages == ["--fallback-command: 'no-such-agent' is not on PATH"]


def test_a_failure_never_passes_for_a_success_where_sigchld_is_ignored():
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    command = [program("stopline"), "run", "--", "sh", "-c", "exit 3"]
    library = [sys.executable, "-c", "import stopline; stopline.run('false')"]
    assert subprocess.run(command, preexec_fn=ignore).returncode == 3
    assert b"ignores SIGCHLD" in subprocess.run(library, preexec_fn=ignore, capture_output=True).stderr


def test_importing_stopline_does_not_load_the_supervisor():
    script = "import stopline, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"asyncio", "subprocess", "stopline.jobs", "stopline.runs"} & set(loaded)


@pytest.mark.slow
def test_a_real_agents_job_is_rescued_and_shown(simulator, tmp_path):
    job = launch("codex", simulator.url("job-3+overloaded,at=2,times=1"), tmp_path, tools=True, retries=False)
    write_tool(job.cwd)
    events = []
    record = stopline.run(job.argv, env=job.env, directory=job.cwd, on_event=events.append)
    assert (record.answer, len(record.attempts), step_runs(job.cwd)) == ("The answer is 42.", 2, once_each(3))
    assert record.prompt == "What is the answer?"
    assert (
        [event.tool_call for event in events if event.type == "tool.ended"] == list(record.tool_calls) != []
    )
