"""No process is left behind: by nested runs, by a killed stopline, or by one that is out of descriptors."""

import asyncio
import os
import signal
import subprocess
import sys
import textwrap
import uuid

import psutil
import pytest

from stopline.processes import ending
from stopline.processes.process import Process
from tests.support.programs import PATH, eventually, program

pytestmark = pytest.mark.slow

DAEMON = (
    f"({sys.executable} -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(99)' &)"
)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start(*argv):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    return subprocess.Popen(argv, env={"PATH": PATH}, start_new_session=True, **streams)


def python(script, *arguments):
    return start(sys.executable, "-c", textwrap.dedent(script), *arguments)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_a_killed_stopline(kill):
    with start(program("stopline"), "run", "--", "sh", "-c", f"echo $$; {DAEMON}; sleep 99") as stopline:
        pids = [int(stopline.stdout.readline()) for _ in range(2)]
        kill(stopline.pid, signal.SIGKILL)
    assert eventually(lambda: all(map(gone, pids)))


def test_a_killed_program_takes_its_unfinished_runs_along_and_nothing_else(tmp_path):
    script = f"""
        import asyncio, os, signal, stopline, subprocess, sys
        async def main():
            hangs = ["sh", "-c", "echo $$ >> pids; {DAEMON} >> pids; sleep 99"]
            runs = [asyncio.create_task(stopline.arun(hangs, directory=sys.argv[1])) for _ in range(5)]
            await stopline.arun(["true"])
            print(subprocess.Popen(["sleep", "99"], stdout=subprocess.DEVNULL).pid, flush=True)
            await asyncio.gather(*runs)
        asyncio.run(main())
    """
    with python(script, tmp_path) as program_:
        own_child = psutil.Process(int(program_.stdout.readline()))
        pids = tmp_path / "pids"
        eventually(lambda: pids.exists() and len(pids.read_text().split()) == 10)
        program_.kill()
    assert eventually(lambda: all(gone(int(pid)) for pid in pids.read_text().split()))
    assert not gone(own_child.pid)
    own_child.kill()


def test_what_a_nested_run_left_is_ended_by_the_outer_one(tmp_path):
    """`codex login` may leave a browser running, and its own stopline lets it."""
    (fake := tmp_path / "codex").write_text("#!/bin/sh\nsleep 99 >&- 2>&- &\necho $!\n")
    fake.chmod(0o755)
    with start(program("stopline"), "run", "--", "stopline", "run", "--", fake, "login") as outer:
        pid = int(outer.stdout.read())
    assert gone(pid)


def test_a_prompt_is_whole_even_if_we_die_as_the_command_starts(tmp_path):
    script = """
        import asyncio, os, sys
        from stopline.processes import guard, process
        async def main():
            argv = ["sh", "-c", f"sleep 0.2; wc -c > {sys.argv[1]}"]
            options = dict(run="r", environment=os.environ, stdout=None, stderr=None)
            guard.GUARD.protect = lambda *_: None  # as if the guard were too slow
            async with process.Process(argv, stdin=b"x" * 5_000_000, **options):
                await asyncio.sleep(0.05)
                os._exit(0)
        asyncio.run(main())
    """
    with python(script, tmp_path / "count") as dying:
        dying.stdout.read()
    assert int((tmp_path / "count").read_text()) == 5_000_000


def test_running_out_of_descriptors_is_told_apart_and_leaks_nothing():
    script = """
        import asyncio, contextlib, os, resource
        from stopline.processes.process import NotStartedError, Process
        from stopline.processes.resources import has_room
        async def echo(chunk):
            os.write(1, chunk)
            said.release()
        async def main():
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            assert has_room()
            async with contextlib.AsyncExitStack() as stack:
                try:
                    while True:
                        argv = ["sh", "-c", "sleep 99 & echo $!; wait"]
                        process = Process(argv, run="r", environment=os.environ, stdout=echo, stderr=echo)
                        await stack.enter_async_context(process)
                        await said.acquire()
                except NotStartedError as error:
                    assert error.exit.code == 75 and not has_room()
                with contextlib.suppress(OSError):
                    while True:
                        os.dup(0)
            assert has_room()
            os._exit(0)
        said = asyncio.Semaphore(0)
        asyncio.run(main())
    """
    with python(script) as starved:
        pids = list(map(int, starved.stdout.read().split()))
    assert (starved.returncode, len(pids) > 10, all(map(gone, pids))) == (0, True, True)


async def stop_together(script, count, grace):
    """What the commands printed."""
    printed, all_started = asyncio.Queue(), asyncio.Event()

    async def one():
        options = {"environment": os.environ, "stdout": printed.put, "stderr": None, "grace": grace}
        async with Process(["sh", "-c", script], run=uuid.uuid4().hex, **options):
            await all_started.wait()

    async with asyncio.TaskGroup() as tasks:
        for _ in range(count):
            tasks.create_task(one())
        lines = [await printed.get() for _ in range(count)]
        all_started.set()
    return lines + [printed.get_nowait() for _ in range(printed.qsize())]


async def test_commands_that_stop_together_share_their_searches(monkeypatch):
    searches, read = [], ending._ProcessTable
    monkeypatch.setattr(ending, "_ProcessTable", lambda: searches.append(1) or read())
    pids = await stop_together("trap '' TERM; echo $$; exec sleep 99", 60, grace=0.3)
    assert all(gone(int(pid)) for pid in pids)
    assert len(searches) < 60  # each asks for at least three


async def test_a_command_does_no_more_work_while_its_tree_is_searched(monkeypatch):
    read, held = ending._ProcessTable, []

    def search():
        if not held:
            held.append(eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED, timeout=10))
        return read()

    monkeypatch.setattr(ending, "_ProcessTable", search)
    printed = asyncio.Queue()
    argv = ["sh", "-c", "trap 'exit 3' TERM; echo $$; while :; do :; done"]
    async with Process(argv, run="r", environment=os.environ, stdout=printed.put, stderr=None) as process:
        pid = int(await printed.get())
    assert (held, process.exit().code) == ([True], 3)


async def test_a_command_can_be_stopped_without_sigterm():
    script = "trap 'echo erased; exit' TERM; echo ready; while :; do sleep 0.05; done"
    assert await stop_together(script, 1, grace=0) == [b"ready\n"]
