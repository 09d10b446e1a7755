"""Finding and ending every process that a command started.

Agents run tools in other process groups, and daemons leave their session and their parent too. So a
command is started with two marks that its descendants inherit: a variable in the environment and, on
Linux, a number in the soft `RLIMIT_LOCKS`. The kernel has not enforced that limit since 2.4, and it
survives `env -i` and a rewritten process title.
"""

import asyncio
import itertools
import os
import resource
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from stopline.processes.threads import in_thread

if TYPE_CHECKING:
    import psutil

VARIABLE = "STOPLINE_TREE"
GRACE = 3.0  # between SIGTERM and SIGKILL; GitHub gives a cancelled step 7.5 s in all
KILL_PATIENCE = 1.0  # a process in uninterruptible sleep outlasts even SIGKILL
RLIMIT_LOCKS = 10
TREES_PER_RUN = 1 << 22
_RUN_MODULUS = (1 << 40) - 87  # a prime, which folds a run's id into the rest of a 62-bit mark
_serials = itertools.count(os.getpid())


class ProcessTree:
    """The processes that carry one of some marks, their descendants, and the leader's session."""

    def __init__(self, marks: range) -> None:
        self._marks = marks
        self._limit_marked = False
        self.leader: int | None = None  # set while its pid cannot be anyone else's
        self.session: int | None = None

    @classmethod
    def of_run(cls, run: str) -> "ProcessTree":
        first = (int.from_bytes(run.encode()) % _RUN_MODULUS + 1) * TREES_PER_RUN
        return cls(range(first, first + TREES_PER_RUN))

    @classmethod
    def new(cls, run: str) -> "ProcessTree":
        mark = cls.of_run(run)._marks[next(_serials) % TREES_PER_RUN]
        return cls(range(mark, mark + 1))

    @contextmanager
    def marking(self, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Start the leader inside this block, with the environment that it gives."""
        mark = self._marks[0]
        outer = environment.get(VARIABLE, "")  # a stopline around us must still find our processes
        limit = _swap_limit(mark)
        self._limit_marked = limit is not None
        try:
            yield {**environment, VARIABLE: f"{outer} {mark}".lstrip()}
        finally:
            if limit is not None:
                _swap_limit(limit)

    async def end(self, grace: float = GRACE) -> None:
        """SIGTERM, then SIGKILL for what is left after `grace` seconds. Returns when all are gone."""
        if self._surely_empty():
            return
        give_up = time.monotonic() + grace
        alive: list[psutil.Process] = []
        # Those born meanwhile may be clean-up handlers, so they get their signal once the others are gone.
        while time.monotonic() < give_up:
            if not (alive := await in_thread(self._members)):
                return
            alive = _signal(_signal(alive, signal.SIGTERM), signal.SIGCONT)
            if not alive:
                return
            while (alive := _living(alive)) and time.monotonic() < give_up:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        await in_thread(lambda: self.kill(alive))

    def kill(self, known: Iterable["psutil.Process"] = ()) -> None:
        """SIGKILL them all, now."""
        give_up = time.monotonic() + KILL_PATIENCE
        while _signal(self._members(known), signal.SIGKILL) and time.monotonic() < give_up:
            time.sleep(0.005)

    def _surely_empty(self) -> bool:
        """Spares the usual run, which leaves nothing behind, the 15 ms that importing psutil takes."""
        if not self._limit_marked or self.leader is not None:
            return False
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())  # noqa: PTH208
        return not any(_limit_of(pid) in self._marks for pid in pids)

    def _members(self, known: Iterable["psutil.Process"] = ()) -> list["psutil.Process"]:
        import psutil

        members = _living(known)
        children: dict[int, list[psutil.Process]] = {}
        for pid in set(psutil.pids()) - {0, os.getpid(), *(member.pid for member in members)}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if self._belongs(process):
                    members.append(process)
                else:
                    children.setdefault(process.ppid(), []).append(process)
        for member in members:  # grows as it is read
            members += children.pop(member.pid, ())
        # The leader hears first, so that it does not take its tools' death for their result.
        return sorted(_living(members), key=lambda member: member.pid != self.leader)

    def _belongs(self, process: "psutil.Process") -> bool:
        import psutil

        pid = process.pid
        if pid == self.leader or _limit_of(pid) in self._marks or os.getsid(pid) == self.session:
            return True
        try:
            marks = process.environ().get(VARIABLE, "").split()
        except psutil.AccessDenied:
            return False
        return any(mark.isdecimal() and int(mark[:20]) in self._marks for mark in marks)


async def kill_leftovers(run_id: str) -> None:
    """End what a run left on this machine when the stopline that supervised it died."""
    await ProcessTree.of_run(run_id).end()


def _swap_limit(soft: int) -> int | None:
    """Set our own soft limit, for a child to inherit, and give the old one. `None` where we cannot."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            old, hard = resource.getrlimit(RLIMIT_LOCKS)
            resource.setrlimit(RLIMIT_LOCKS, (soft, hard))
            return old
    return None


def _limit_of(pid: int) -> int:
    if sys.platform == "linux":
        with suppress(OSError):
            return resource.prlimit(pid, RLIMIT_LOCKS)[0]
    return 0


def _living(processes: Iterable["psutil.Process"]) -> list["psutil.Process"]:
    import psutil

    living = []
    for process in processes:
        with suppress(psutil.Error):
            # In a container without an init, nobody ever reaps an orphan.
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def _signal(processes: Iterable["psutil.Process"], number: int) -> list["psutil.Process"]:
    """Gives those that we could signal. psutil makes sure that a pid has not been reused."""
    import psutil

    reached = []
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
            reached.append(process)
    return reached
