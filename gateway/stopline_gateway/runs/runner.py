"""The runs that this replica owns: admitting them, starting them and letting them go."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Failure, Record, Surface
from stopline.runs.recorder import new_record
from stopline.runs.redacting import redacted
from stopline_gateway.access.settings import Settings
from stopline_gateway.errors import BusyError
from stopline_gateway.journal.backend import News
from stopline_gateway.journal.entries import Duplicate, Idempotency, Opening, Task
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.ownership import Job
from stopline_gateway.journal.sealing import Sealer
from stopline_gateway.logs import fields, log
from stopline_gateway.runs.agents import ConfiguredAgent
from stopline_gateway.runs.carried_run import CANCELLED, CarriedRun, Surroundings
from stopline_gateway.runs.concurrency import concurrency_limits
from stopline_gateway.runs.queue_control import QueueControl

_SHOWN_FROM = 50_000  # characters: a record shows far fewer, and masking megabytes would hold the event loop


@dataclass(frozen=True, slots=True)
class Submission:
    agent: str
    prompt: str
    caller: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    parent: str | None = None
    earlier: Record | None = None  # the run in whose session it goes on
    follow_up: bool = False
    finishes: str | None = None  # the run whose job it takes over


class _Active(NamedTuple):
    run: CarriedRun
    task: asyncio.Task[None]


class Runner:
    def __init__(self, journal: Journal, tasks: asyncio.TaskGroup) -> None:
        self._journal = journal
        self._tasks = tasks
        self._active: dict[str, _Active] = {}
        self._admitting: dict[str, int] = {}  # each with its prompt's size
        self._starting = True
        self.queues = QueueControl(journal)
        self.adopted = 0
        journal.on_lost = self.let_go

    def apply(self, settings: Settings, agents: Mapping[str, ConfiguredAgent]) -> None:
        """At the start, and after each reload."""
        self.agents = agents
        self.sealer = Sealer(settings.admin_token, settings.redactor)
        self._around = Surroundings(agents, settings.redactor, self._journal, self.queues, self._tasks)
        limits = settings.config.limits
        self._journal.replica = self._journal.replica._replace(
            runs=limits.runs if self._starting else 0,
            queue=limits.queue,
            queue_bytes=limits.queue_bytes,
            agents=concurrency_limits(settings.config),
        )
        self._journal.news[News.JOBS].set()

    def running(self) -> Counter[str]:
        return Counter(active.run.record.agent for active in self._active.values())

    def busy(self) -> int:
        return len(self._active) + len(self._admitting)

    def carrier(self, name: str) -> asyncio.Task[None] | None:
        """The run's task, if it is here and its end is still to be written."""
        active = self._active.get(name)
        return active.task if active and not active.run.ending else None

    def carried(self) -> set[str]:
        return set(self._active)

    def here(self) -> set[str]:
        return {*self._active, *self._admitting}

    async def submit(
        self, wanted: Submission, idempotency: Idempotency | None, awaited: bool
    ) -> Record | Duplicate:
        """Return once the run is durable. It goes ahead even if the caller leaves first."""
        if (size := sum(self._admitting.values())) > self._journal.replica.queue_bytes:
            raise BusyError(f"{size} bytes of prompts are waiting to be written (limits.queue_bytes)")
        redactor = self._around.redactor
        record = replace(
            new_record(Surface.GATEWAY, wanted.agent, wanted.prompt.lstrip()[:_SHOWN_FROM], redactor),
            caller=wanted.caller,
            parent=wanted.parent,
            metadata=redacted(wanted.metadata, redactor),
        )
        self._admitting[record.id] = len(wanted.prompt)
        outcome = await asyncio.shield(
            self._tasks.create_task(self._admit(record, wanted, idempotency, awaited))
        )
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _admit(
        self, record: Record, wanted: Submission, idempotency: Idempotency | None, awaited: bool
    ) -> Record | Duplicate | Exception:
        """An error is returned, for raising it here would end every other task of the gateway."""
        queued = RunEvent(type=EventType.RUN_QUEUED, run=record.id, at=record.created_at, record=record)
        try:
            task = Task(await self.sealer.store(wanted.prompt), wanted.earlier, wanted.follow_up)
            outcome = await self._journal.open_run(
                queued, Opening(task, idempotency, awaited, wanted.finishes)
            )
        except Exception as error:
            return error
        finally:
            del self._admitting[record.id]
        if isinstance(outcome, Duplicate):
            return outcome
        if outcome:
            self._start(CarriedRun(Job(record, task, awaited), wanted.prompt, self._around))
        elif not self.queues.of(record.agent).waiting:
            self._journal.news[News.JOBS].set()
        return record

    def take(self, job: Job, doom: Failure | None, *, adopted: bool) -> None:
        if adopted:
            self.adopted += 1
            log.info("run.adopted", extra=fields(run=job.record.id, state=job.record.state))
        self._start(CarriedRun(job, self.sealer.open(job.task.prompt), self._around, doom))

    def cancel(self, name: str, caller: str | None = None) -> None:
        """Does nothing for a run that is not here, or is another caller's."""
        if (active := self._active.get(name)) and caller in (None, active.run.record.caller):
            active.run.end_as(CANCELLED)

    def let_go(self, name: str) -> None:
        """Stop acting on a run without ending it, because it is another replica's to carry."""
        if (task := self.carrier(name)) and not task.cancelling():
            log.info("run.released", extra=fields(run=name))
            task.cancel()

    def stop_starting(self) -> None:
        self._starting = False
        self._journal.replica = self._journal.replica._replace(runs=0)

    async def shut_down(self, seconds: float) -> None:
        """Stop the commands, and leave what can go on to the next gateway."""
        for name, active in list(self._active.items()):
            if not active.run.suspend():
                self.let_go(name)
        if tasks := [active.task for active in self._active.values()]:
            await asyncio.wait(tasks, timeout=seconds)

    def _start(self, run: CarriedRun) -> None:
        name, task = run.record.id, self._tasks.create_task(run.carry())
        self._active[name] = _Active(run, task)
        task.add_done_callback(lambda _: self._forget(name))

    def _forget(self, name: str) -> None:
        del self._active[name]
        if any(queue.waiting for queue in self.queues.known.values()):
            self._journal.news[News.JOBS].set()
