"""Taking over the runs of a gateway that died, and giving up those that were taken from us."""

import asyncio
import contextlib
import time
from functools import partial

from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal import ownership
from stopline_gateway.journal.backend import News
from stopline_gateway.journal.journal import Journal
from stopline_gateway.runs.runner import Runner

_PAUSE = 0.5


class Adoption:
    def __init__(self, journal: Journal, runner: Runner, grace: float, draining: asyncio.Event) -> None:
        self._journal = journal
        self._backend = journal.database.backend
        self._runner = runner
        self._grace = grace if self._backend.shared else 0
        self._draining = draining
        self._absent_since: dict[int, float] = {}

    async def keep_watch(self) -> None:
        """Alone on a database, one look is enough. Among replicas it never ends."""
        news = self._journal.news[News.JOBS]
        while True:
            news.clear()
            try:
                await self._look()
                if not self._backend.shared:
                    return
            except JournalUnavailableError:
                self._absent_since.clear()  # the others were cut off too: their grace starts anew
            pause = min(_PAUSE, self._grace) if self._absent_since else _PAUSE
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):  # Python 3.11's wait_for can swallow a cancel
                    await news.wait()

    async def hand_over(self) -> None:
        """Free the runs that the runner has let go of, so that no replica waits out the grace period."""
        owner, keep = self._journal.owner, list(self._runner.held())
        with contextlib.suppress(JournalUnavailableError):
            await self._journal.database.write(
                lambda connection, _: ownership.release(connection, self._backend, owner, keep)
            )

    async def _look(self) -> None:
        journal, runner, backend, owner = self._journal, self._runner, self._backend, self._journal.owner
        held = runner.held()
        found = await journal.read(partial(ownership.survey, backend=backend, owner=owner))
        for run, journaled in held.items():
            if journaled and run not in found.mine:
                runner.let_go(run)
        for run in found.cancelled:
            runner.cancel(run)
        if self._draining.is_set() or (backend.shared and not found.locked):
            self._absent_since.clear()
            return

        now = time.monotonic()
        self._absent_since = {other: self._absent_since.get(other, now) for other in found.absent}
        dead = {other for other, since in self._absent_since.items() if now - since >= self._grace}
        strays = found.mine - held.keys()  # from a claim whose answer was lost
        if dead or found.unowned:
            strays |= await journal.database.write(
                lambda connection, _: ownership.claim(connection, backend, owner, dead)
            )
        # A run that was here a moment ago may have ended since, so only a fresh read may start one.
        if strays := strays - runner.held().keys():
            for job in await journal.read(partial(ownership.load_jobs, owner=owner, among=strays)):
                if not self._draining.is_set():
                    runner.adopt(job)
