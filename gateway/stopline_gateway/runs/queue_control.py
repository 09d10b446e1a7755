"""Changing the state of agents' queues: pausing them, and holding them as their runs end."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from sqlalchemy import Connection

from stopline.runs.record import Record
from stopline_gateway.errors import JournalUnavailableError
from stopline_gateway.journal.backend import News
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.queues import AgentQueue, read_queues, save_queue
from stopline_gateway.logs import fields, log
from stopline_gateway.runs import holding

T = TypeVar("T")

_RETRY_PAUSE = 0.5


class QueueControl:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.known: Mapping[str, AgentQueue] = {}  # as last read; the journal has the final word
        self.reports = True  # one replica alone gives the queues' lengths as metrics, so that sums are true
        self.changes = 0  # made here, so that a slower read does not overwrite them

    def of(self, agent: str) -> AgentQueue:
        return self.known.get(agent) or AgentQueue()

    async def pause(self, agent: str) -> None:
        await self._change(agent, lambda queue, now: (queue._replace(paused_at=queue.paused_at or now), None))

    async def unpause(self, agent: str) -> None:
        await self._change(agent, lambda queue, now: (holding.unpaused(queue, now), None))

    async def probe_now(self) -> None:
        for agent in [agent for agent, queue in self.known.items() if queue.hold]:
            await self._change(agent, lambda queue, now: (holding.probing_now(queue, now), None))

    async def provider_is_back(self, agent: str) -> None:
        """A probe got a response. Its job may take hours, which the others need not wait for."""
        await self._change_with_retries(agent, lambda queue, _: (queue._replace(hold=None), None))

    def is_affected_by(self, ended: Record) -> bool:
        """Seldom true, so the usual run costs no write here."""
        queue = self.of(ended.agent)
        return bool(queue.failures or queue.hold or holding.would_fail_any_run(ended, datetime.now(UTC)))

    async def run_ended(self, ended: Record, hold_seconds: float) -> bool:
        """Whether the run may go back into its queue."""
        return await self._change_with_retries(
            ended.agent, lambda queue, now: holding.after_run(queue, ended, hold_seconds, now)
        )

    async def _change_with_retries(
        self, agent: str, rule: Callable[[AgentQueue, datetime], tuple[AgentQueue, T]]
    ) -> T:
        while True:
            try:
                return await self._change(agent, rule)
            except JournalUnavailableError:
                await asyncio.sleep(_RETRY_PAUSE)

    async def _change(self, agent: str, rule: Callable[[AgentQueue, datetime], tuple[AgentQueue, T]]) -> T:
        def change(connection: Connection) -> tuple[AgentQueue, AgentQueue, T]:
            before = read_queues(connection)[agent]
            after, answer = rule(before, datetime.now(UTC))
            if after != before:
                save_queue(connection, agent, after)
                self._journal.database.backend.announce(connection, News.JOBS)
            return before, after, answer

        before, after, answer = await self._journal.write(change)
        self.known = {**self.known, agent: after}
        self.changes += 1
        self._journal.news[News.JOBS].set()
        _log_change(agent, before, after)
        return answer


def _log_change(agent: str, before: AgentQueue, after: AgentQueue) -> None:
    if bool(before.paused_at) != bool(after.paused_at):
        log.info("queue.paused" if after.paused_at else "queue.unpaused", extra=fields(agent=agent))
    if (hold := after.hold) and (not before.hold or hold.expired != before.hold.expired):
        about = fields(agent=agent, label=hold.failure.label, until=hold.until, waiting=after.waiting)
        log.warning("queue.hold_expired" if hold.expired else "queue.held", extra=about)
    elif before.hold and not after.hold:
        log.info("queue.released", extra=fields(agent=agent, waiting=after.waiting))
