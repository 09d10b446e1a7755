"""Every process that one command started, from its start until the last of them is gone."""

import asyncio
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from stopline.processes.guard import GUARD
from stopline.processes.marks import marking, marks_of_run, new_mark, nobody_has
from stopline.processes.threads import in_thread

GRACE = 3.0  # between SIGTERM and SIGKILL; GitHub gives a cancelled step 7.5 s in all
SEARCH_PATIENCE = 10.0  # for a descriptor to come free


class ProcessTree:
    def __init__(self, run: str) -> None:
        self._mark = new_mark(run)
        self._leader: int | None = None  # set while its pid cannot be anyone else's
        self._session: int | None = None

    @contextmanager
    def starting(self, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Start the leader inside this block, with the environment that it gives."""
        try:
            GUARD.protect(self._mark)
            with marking(self._mark, environment) as marked:
                yield marked
        except Exception:
            self.release()
            raise

    def leader_started(self, pid: int, *, own_session: bool) -> None:
        self._leader, self._session = pid, pid if own_session else None
        with suppress(OSError):  # the guard knows the mark already
            GUARD.protect(self._mark, -pid if own_session else pid)

    def leader_exited(self) -> None:
        self._leader = None
        if self._mark in GUARD:
            with suppress(OSError):
                GUARD.protect(self._mark)

    def release(self) -> None:
        """Whatever still runs may outlive us."""
        GUARD.release(self._mark)

    async def end(self, grace: float = GRACE) -> None:
        """SIGTERM, then SIGKILL for what is left after `grace` seconds; with 0, SIGKILL alone."""
        # A search takes tens of milliseconds, in which an agent could start another tool.
        self._signal_group(signal.SIGSTOP)
        give_up = time.monotonic() + SEARCH_PATIENCE
        while self._leader is not None or not nobody_has(self._mark, unrelated=GUARD):
            try:
                await _end(range(self._mark, self._mark + 1), self._leader, self._session, grace)
                break
            except (OSError, RuntimeError):  # no descriptor or no thread to search with
                self._signal_group(signal.SIGKILL)  # which frees the command's own
                if time.monotonic() > give_up:
                    raise
                await asyncio.sleep(0.05)
        self.release()

    def _signal_group(self, number: int) -> None:
        if self._leader:
            with suppress(OSError):
                os.kill(-self._leader if self._session else self._leader, number)


async def kill_leftovers(run_id: str) -> None:
    """End what a run left on this machine when the stopline that supervised it died.

    There is no SIGTERM: Gemini CLI answers one by erasing the turn that is about to be resumed.
    """
    await _end(marks_of_run(run_id), None, None, grace=0)


async def _end(marks: range, leader: int | None, session: int | None, grace: float) -> None:
    def work() -> None:
        # The usual run leaves nothing behind, and so saves the 15 ms that importing psutil takes.
        from stopline.processes.ending import Tree, end

        end(Tree(marks, leader, session), grace)

    await in_thread(work)
