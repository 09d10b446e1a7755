"""Finding work in the journal: queued runs whose turn has come, and the runs of a gateway that died."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection

from stopline.runs.record import Failure
from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal import dequeuing, ownership
from stopline_gateway.journal.backend import News
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.ownership import Survey
from stopline_gateway.journal.queues import AgentQueue, read_queues
from stopline_gateway.journal.replaying import replay_left_backlogs
from stopline_gateway.runs.carried_run import AGENT_REMOVED
from stopline_gateway.runs.runner import Runner

_PAUSE = 0.5
_ROLLOUT_SECONDS = 600  # for so long, an agent that we lack may be one that other replicas already have


class Dispatcher:
    def __init__(
        self,
        journal: Journal,
        runner: Runner,
        draining: asyncio.Event,
        adopt_after: Callable[[], float],
        reloads_seen: Callable[[int], Awaitable[None]],
    ) -> None:
        self._journal = journal
        self._backend = journal.database.backend
        self._runner = runner
        self._draining = draining
        self._adopt_after = adopt_after if self._backend.shared else lambda: 0.0
        self._reloads_seen = reloads_seen
        self._absent_since: dict[int, float] = {}
        self._unknown_since: dict[str, float] = {}
        self._just_started = True

    async def keep_watch(self) -> None:
        news = self._journal.news[News.JOBS]
        while True:
            news.clear()
            try:
                await self._look()
            except JournalUnavailableError:
                self._absent_since.clear()  # the others were cut off too: their grace starts anew
                news.clear()
            pause = min(_PAUSE, self._adopt_after()) if self._absent_since else _PAUSE
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):  # Python 3.11's wait_for can swallow a cancel
                    await news.wait()

    async def hand_over(self) -> None:
        """Free the runs that the runner has let go of, so that no replica waits out the grace period."""
        replica, keep = self._journal.replica, self._runner.here()
        with contextlib.suppress(JournalUnavailableError):
            await self._journal.write(
                partial(ownership.release, backend=self._backend, replica=replica, keep=keep)
            )

    async def _look(self) -> None:
        journal, runner = self._journal, self._runner
        carried, here, changes = runner.carried(), runner.here(), runner.queues.changes
        found, queues, due = await journal.read(self._survey)
        if changes == runner.queues.changes:
            runner.queues.known = queues
        runner.queues.reports = min(found.living, default=journal.replica.owner) == journal.replica.owner
        if carried - runner.carried() and any(queue.waiting for queue in queues.values()):
            journal.news[News.JOBS].set()  # a run ended during the read, and its place may be free
        for run in carried - found.mine:
            runner.let_go(run)
        for run in found.cancelled:
            runner.cancel(run)
        await self._reloads_seen(found.reloads)
        if self._backend.shared and journal.replica.owner not in found.living:
            self._absent_since.clear()
            return
        if self._just_started or found.absent:
            replayed, self._just_started = await replay_left_backlogs(journal, found.absent), False
            if replayed:
                journal.news[News.JOBS].set()
                return
        # Ours, yet not here: a queued run that was cancelled, or one from a write whose answer was lost.
        strays = found.mine - here
        if self._draining.is_set():
            await self._take(dict.fromkeys(strays.intersection(found.cancelled)))
            return
        await self._take(dict.fromkeys(strays))
        if (dead := self._dead(found)) or found.unowned:
            adopting = partial(ownership.adopt, backend=self._backend, replica=journal.replica, absent=dead)
            await self._take(dict.fromkeys(await journal.write(adopting)), adopted=True)
        if (removed := self._removed(found, queues)) or due:
            await self._dequeue(removed)

    def _survey(self, connection: Connection) -> tuple[Survey, Mapping[str, AgentQueue], bool]:
        """The last says whether the queue has anything for us, without taking the writers' lock."""
        replica, queues = self._journal.replica, read_queues(connection)
        due = any(dequeuing.choose(connection, replica, queues, datetime.now(UTC), {}))
        return ownership.survey(connection, self._backend, replica.owner), dict(queues), due

    async def _dequeue(self, removed: Mapping[str, Failure]) -> None:
        def take(connection: Connection) -> tuple[dequeuing.Selection, Mapping[str, AgentQueue]]:
            chosen = dequeuing.take(connection, self._journal.replica, datetime.now(UTC), removed)
            return chosen, dict(read_queues(connection))

        chosen, self._runner.queues.known = await self._journal.write(take)
        await self._take(chosen.runs)
        if len(chosen.runs) >= dequeuing.AT_ONCE:
            self._journal.news[News.JOBS].set()

    async def _take(self, runs: Mapping[str, Failure | None], *, adopted: bool = False) -> None:
        """A run that was here just now may have ended since, so only a fresh read may start one."""
        wanted = sorted(runs)
        for start in range(0, len(wanted), dequeuing.AT_ONCE):
            here = self._runner.here()
            among = [run for run in wanted[start : start + dequeuing.AT_ONCE] if run not in here]
            for job in await self._journal.read(
                partial(ownership.load_jobs, replica=self._journal.replica, among=among)
            ):
                if not self._draining.is_set() or job.cancelled or runs[job.record.id]:
                    self._runner.take(job, runs[job.record.id], adopted=adopted)

    def _dead(self, found: Survey) -> set[int]:
        now = time.monotonic()
        self._absent_since = {other: self._absent_since.get(other, now) for other in found.absent}
        return {other for other, since in self._absent_since.items() if now - since >= self._adopt_after()}

    def _removed(self, found: Survey, queues: Mapping[str, AgentQueue]) -> dict[str, Failure]:
        """The agents that have queued runs, but have left the config."""
        now, alone = time.monotonic(), found.living <= {self._journal.replica.owner}
        unknown = [
            name for name, queue in queues.items() if queue.waiting and name not in self._runner.agents
        ]
        self._unknown_since = {name: self._unknown_since.get(name, now) for name in unknown}
        return {
            name: AGENT_REMOVED
            for name, since in self._unknown_since.items()
            if alone or now - since >= _ROLLOUT_SECONDS
        }
