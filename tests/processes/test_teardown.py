import asyncio
import os
import signal
import sys
import uuid

import psutil
import pytest

from stopline.processes import marks
from stopline.processes.process import Process
from stopline.processes.process_tree import kill_leftovers
from tests.support.action import Action, run

pytestmark = pytest.mark.slow

SLEEPER = "import os, time; {}; print(os.getpid(), flush=True); time.sleep(600)"
STRAYS = {
    "a child": f"{sys.executable} -c '{SLEEPER.format('pass')}' & wait",
    "another group": f"{sys.executable} -c '{SLEEPER.format('os.setpgid(0, 0)')}' & wait",
    "an orphan with no environment": f"(env -i {sys.executable} -c '{SLEEPER.format('pass')}' &); sleep 600",
    "a daemon": f"({sys.executable} -c '{SLEEPER.format('os.setsid()')}' &); sleep 600",
    "deaf to SIGTERM": f"trap '' TERM; {sys.executable} -c '{SLEEPER.format('os.setsid()')}' & wait",
}
CLEAN_DAEMON = f"(env -i {sys.executable} -c '{SLEEPER.format('os.setsid()')}' &); sleep 600"


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def started(script, run=None):
    """The process, and a queue of what it prints."""
    printed = asyncio.Queue()
    streams = {"stdout": printed.put, "stderr": printed.put}
    return Process(
        ["sh", "-c", script], run=run or uuid.uuid4().hex, environment=os.environ, **streams
    ), printed


@pytest.fixture(params=["with the limit as a mark", "as on macOS"])
def _either_way(request, monkeypatch):
    if request.param == "as on macOS":
        monkeypatch.setattr(marks, "_limit_takes_marks", lambda: False)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("stray", STRAYS)
async def test_stopping_leaves_nothing_running(stray):
    process, printed = started(STRAYS[stray])
    async with process:
        pid = int(await printed.get())
        await process.stop(grace=0.2)
        assert not alive(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a mark that survives this")
async def test_a_daemon_that_cleared_its_environment_is_found_too():
    process, printed = started(CLEAN_DAEMON)
    async with process:
        pid = int(await printed.get())
    assert not alive(pid)


@pytest.mark.usefixtures("_either_way")
async def test_a_launchers_child_that_holds_the_pipes_does_not_hold_the_run():
    process, printed = started("sleep 600 & echo $!")
    async with process:
        await process.wait()
        assert (process.exit().code, alive(int(await printed.get()))) == (0, False)


async def test_sigterm_comes_first_and_the_last_words_are_kept():
    process, printed = started("trap 'echo saved >&2; exit 3' TERM; echo ready; while :; do sleep 0.05; done")
    async with process:
        await printed.get()
    assert (process.exit().code, process.exit().stderr.split()[-1]) == (3, "saved")


async def test_a_cancelled_task_kills_the_tree():
    process, printed = started(STRAYS["deaf to SIGTERM"])

    async def attempt():
        async with process:
            await process.wait()

    task = asyncio.create_task(attempt())
    pid = int(await printed.get())
    task.cancel()
    await asyncio.wait([task])
    assert not alive(pid)


@pytest.mark.usefixtures("_either_way")
async def test_leftovers_are_found_by_their_run_and_no_other_runs_are_touched():
    lost = uuid.uuid4().hex
    (ours, our_pids), (theirs, their_pids) = started(STRAYS["a daemon"], lost), started(STRAYS["a daemon"])
    async with ours, theirs:
        pids = int(await our_pids.get()), int(await their_pids.get())
        await kill_leftovers(lost)
        assert list(map(alive, pids)) == [False, True]


async def test_a_process_leaves_no_descriptor_or_task_behind():
    before = psutil.Process().num_fds(), len(asyncio.all_tasks())
    async with started("echo hi; sleep 600")[0]:
        pass
    assert (psutil.Process().num_fds(), len(asyncio.all_tasks())) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_action_leaves_nothing_running(number):
    running = Action("--", "sh", "-c", STRAYS["a daemon"])
    pid = int(running.process.stdout.readline())
    running.process.send_signal(number)
    done = running.finish()
    assert (done.code, done.record["state"], alive(pid)) == (128 + number, "cancelled", False)


def test_a_command_that_exits_0_on_sigterm_has_still_timed_out():
    assert run("--inactivity", "0.3s", "--", "sh", "-c", "trap 'exit 0' TERM; sleep 600 & wait").code == 124
