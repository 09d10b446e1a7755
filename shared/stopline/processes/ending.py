"""Ending every process of a tree. All of it blocks, so the event loop calls it in a thread.

Run as a module, it ends the trees that `guard.py` names once their stopline has died, and removes its files.
"""

import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from stopline.processes.guard import PATH_MARK, TREE_PREFIX
from stopline.processes.marks import mark_in_limit, marks_in

KILL_PATIENCE = 1.0  # a process in uninterruptible sleep outlasts even SIGKILL
_GONE_OR_NOT_OURS = (psutil.Error, FileNotFoundError, ProcessLookupError, PermissionError)


class Tree(NamedTuple):
    """The processes that carry one of `marks`, those in `session`, the `leader`, and their descendants."""

    marks: range
    leader: int | None = None
    session: int | None = None


def end(tree: Tree, grace: float) -> None:
    """SIGTERM, then SIGKILL for what is left after `grace` seconds. Returns when all are gone."""
    give_up = time.monotonic() + grace
    alive: list[psutil.Process] = []
    # Those born meanwhile may be clean-up handlers, so they get their signal once the others are gone.
    while time.monotonic() < give_up:
        if not (alive := _signal(_signal(_members(tree), signal.SIGTERM), signal.SIGCONT)):
            return
        tree = tree._replace(leader=None)  # from here on its pid could be another's
        alive = _wait(alive, give_up)
    give_up = time.monotonic() + KILL_PATIENCE
    while alive := _signal(_members(tree, alive), signal.SIGKILL):
        if time.monotonic() > give_up:
            return
        tree = tree._replace(leader=None)
        alive = _wait(alive, give_up)


class _ProcessTable:
    """All of the machine's processes, read once for however many trees are ending at that time."""

    def __init__(self) -> None:
        self.read_at = time.monotonic()
        self.by_pid: dict[int, psutil.Process] = {}
        self.by_mark: dict[int, list[int]] = defaultdict(list)
        self.by_session: dict[int, list[int]] = defaultdict(list)
        self.by_parent: dict[int, list[int]] = defaultdict(list)
        limits = {}
        for pid in set(psutil.pids()) - {0, os.getpid()}:
            with suppress(*_GONE_OR_NOT_OURS):
                self.by_pid[pid] = process = psutil.Process(pid)
                self.by_parent[process.ppid()].append(pid)
                self.by_session[os.getsid(pid)].append(pid)
                limits[pid] = mark_in_limit(pid)
                for mark in marks_in(process.environ()):
                    self.by_mark[mark].append(pid)
        # A child that another thread starts while we start a command inherits the limit by accident.
        ours = self.with_descendants(self.by_parent[os.getpid()])
        for pid, limit in limits.items():
            if limit and pid not in ours:
                self.by_mark[limit].append(pid)

    def with_descendants(self, pids: Iterable[int]) -> dict[int, psutil.Process]:
        found: dict[int, psutil.Process] = {}
        queue = list(pids)
        for pid in queue:  # grows as it is read
            if pid not in found and pid in self.by_pid:
                found[pid] = self.by_pid[pid]
                queue += self.by_parent.get(pid, ())
        return found


_reading = threading.Lock()
_latest: list[_ProcessTable] = []


def _fresh_table() -> _ProcessTable:
    asked_at = time.monotonic()
    with _reading:
        if not _latest or _latest[0].read_at <= asked_at:
            _latest[:] = [_ProcessTable()]
        return _latest[0]


def _members(tree: Tree, known: Sequence[psutil.Process] = ()) -> list[psutil.Process]:
    """Parents come first, so that an agent does not take its tools' death for their result."""
    table = _fresh_table()
    roots = [tree.leader] if tree.leader else []
    roots += [process.pid for process in known if table.by_pid.get(process.pid) == process]
    roots += table.by_session.get(tree.session or -1, ())
    roots += [pid for mark, pids in table.by_mark.items() if mark in tree.marks for pid in pids]
    members = table.with_descendants(roots)
    children = {child for pid in members for child in table.by_parent.get(pid, ())}
    top_processes = sorted(members.keys() - children, key=lambda pid: pid != tree.leader)
    return list(filter(_is_alive, table.with_descendants(top_processes).values()))


def _wait(processes: list[psutil.Process], give_up: float) -> list[psutil.Process]:
    """Gives those that may still be alive at `give_up`."""
    pause = 0.002
    while processes and (time_remaining := give_up - time.monotonic()) > 0:
        if _is_alive(processes[-1]):
            time.sleep(min(pause, time_remaining))
            pause = min(pause * 1.3, 0.25)
        else:
            processes.pop()
    return processes


def _is_alive(process: psutil.Process) -> bool:
    try:
        # In a container without an init, nobody ever reaps an orphan.
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except _GONE_OR_NOT_OURS:
        return False
    except OSError:  # no descriptor to look with
        return True


def _signal(processes: Iterable[psutil.Process], number: int) -> list[psutil.Process]:
    """Gives those that we may signal. psutil makes sure that a pid has not been reused."""
    reached = []
    for process in processes:
        with suppress(*_GONE_OR_NOT_OURS):
            try:
                process.send_signal(number)
            except OSError:  # no descriptor for that check, but the table was read just now
                os.kill(process.pid, number)
            reached.append(process)
    return reached


def _clear_up(guarded: list[str]) -> None:
    from pathlib import Path

    from stopline.processes.temporary import remove

    marks = [int(mark) for mark in guarded if mark.isdecimal()]
    threads = [threading.Thread(target=end, args=(Tree(range(mark, mark + 1)), 0)) for mark in marks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()  # a process that still ran could make its file again
    for mark in guarded:
        if mark.startswith(PATH_MARK):
            remove(Path(os.fsdecode(bytes.fromhex(mark.removeprefix(PATH_MARK)))))


if __name__ == "__main__":
    _clear_up([name.removeprefix(TREE_PREFIX) for name in os.environ if name.startswith(TREE_PREFIX)])
