"""A run's temporary files are private, and none outlasts it."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from stopline.processes.temporary import PREFIX, temporary_folder
from tests.support.programs import eventually

HOLDS_TWO = """
import sys
from stopline.processes.temporary import temporary_file, temporary_folder
with temporary_file(sys.argv[1]) as file, temporary_folder(sys.argv[1]) as folder:
    (folder / "prompt").write_text("private")
    print(flush=True)
    input()
"""


def holding(parent):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    holder = psutil.Popen([sys.executable, "-c", HOLDS_TWO, parent], **pipes)
    holder.stdout.readline()
    assert [path.stat().st_mode & 0o077 for path in parent.iterdir()] == [0, 0]
    return holder


@pytest.mark.parametrize("killed", [False, True])
def test_they_go_when_the_program_ends_or_is_killed(tmp_path, killed):
    parent = tmp_path / "an odd\nname é"
    parent.mkdir()
    with holding(parent) as holder:
        holder.kill() if killed else holder.communicate(b"\n")
    assert eventually(lambda: not any(parent.iterdir()))


@pytest.mark.parametrize(("killed", "left"), [(False, 2), (True, 0)])
def test_the_next_run_removes_those_whose_guard_was_killed_too(tmp_path, killed, left):
    with holding(tmp_path) as holder:
        if killed:
            for process in (*holder.children(), holder):
                os.kill(process.pid, signal.SIGKILL)
            holder.wait()
        with temporary_folder(tmp_path):
            pass
        assert len(list(tmp_path.iterdir())) == left
        holder.communicate(b"\n")


def test_a_copy_that_the_user_made_is_no_leftover(tmp_path):
    (copy := tmp_path / f"{PREFIX}0123456789abcdef.saved").touch()
    with temporary_folder(tmp_path):
        assert copy.exists()
