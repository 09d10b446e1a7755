"""The runs that this replica owns, from their admission to their end."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

from stopline.redaction import Redactor
from stopline.runs.events import EventType, RunEvent
from stopline.runs.failures import own_failure
from stopline.runs.limits import Limits
from stopline.runs.record import EndedBy, Record, State, Surface
from stopline.runs.recorder import Recorder, new_record
from stopline.runs.supervisor import Supervisor
from stopline.verdict import Label
from stopline_gateway.config.file import LoadLimits
from stopline_gateway.journal.entries import Duplicate, Idempotency, Opening
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.ownership import Job
from stopline_gateway.journal.sealing import Sealer
from stopline_gateway.logs import fields, log
from stopline_gateway.runs.agents import ConfiguredAgent, RemovedAgent
from stopline_gateway.runs.schedule import Schedule

CANCELLED = "cancelled through the gateway's API"


@dataclass(slots=True)
class _Run:
    record: Record  # as it was when we took it
    prompt: str
    journaled: bool = False
    task: asyncio.Task[None] | None = None
    supervisor: Supervisor | None = None
    ordered_end: tuple[Label, str] | None = None


def _size(prompt: str) -> int:
    return len(prompt.encode())


class Runner:
    def __init__(
        self,
        agents: Mapping[str, ConfiguredAgent],
        limits: LoadLimits,
        journal: Journal,
        redactor: Redactor,
        sealer: Sealer,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._agents = agents
        self._journal = journal
        self._redactor = redactor
        self._sealer = sealer
        self._tasks = tasks
        self._schedule = Schedule(limits, {name: agent.concurrency for name, agent in agents.items()})
        self._runs: dict[str, _Run] = {}
        self._starting = True
        self.adopted = 0
        journal.on_lost = self.let_go

    def running(self, agent: str) -> int:
        return self._schedule.running[agent]

    def queued(self, agent: str) -> int:
        return self._schedule.queued(agent)

    def busy(self) -> int:
        return sum(1 for run in self._runs.values() if run.task or not run.journaled)

    def unfinished(self, name: str) -> bool:
        run = self._runs.get(name)
        return bool(run and not (run.supervisor and run.supervisor.record.state.final))

    def held(self) -> dict[str, bool]:
        """Each run here, and whether the journal has it yet."""
        return {name: run.journaled for name, run in self._runs.items()}

    async def submit(self, agent: str, prompt: str, idempotency: Idempotency | None) -> Record | Duplicate:
        """Return once the run is durable. It goes ahead even if the caller leaves first."""
        self._schedule.check_room(agent, _size(prompt))
        run = self._hold(new_record(Surface.GATEWAY, agent, prompt, self._redactor), prompt)
        outcome = await asyncio.shield(self._tasks.create_task(self._admit(run, idempotency)))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _admit(self, run: _Run, idempotency: Idempotency | None) -> Record | Duplicate | Exception:
        """An error is returned, for raising it here would end every other task of the gateway."""
        record = run.record
        queued = RunEvent(type=EventType.RUN_QUEUED, run=record.id, at=record.created_at, record=record)
        refusal: Duplicate | Exception | None
        try:
            opening = Opening(await self._sealer.store(run.prompt), idempotency)
            refusal = await self._journal.open_run(queued, opening)
        except Exception as error:
            refusal = error
        if refusal:
            self._forget(run)
            return refusal
        self._enqueue(run)
        return record

    def adopt(self, job: Job) -> None:
        prompt = self._sealer.open(job.prompt)
        run = self._hold(job.record, prompt or "")
        self.adopted += 1
        log.info("run.adopted", extra=fields(run=job.record.id, state=job.record.state))
        if job.cancelled:
            run.ordered_end = (Label.CANCELLED, CANCELLED)
        elif job.record.agent not in self._agents:
            run.ordered_end = (Label.INTERRUPTED, "its gateway went away, and its agent has left the config")
        elif prompt is None:
            run.ordered_end = (Label.INTERRUPTED, "its prompt was sealed under another STOPLINE_TOKEN")
        self._enqueue(run)

    def cancel(self, name: str) -> None:
        """Does nothing for a run that is not here."""
        if run := self._runs.get(name):
            self._order_end(run, Label.CANCELLED, CANCELLED)

    def let_go(self, name: str) -> None:
        """Stop acting on a run without ending it, because it is another replica's to carry."""
        if not self.unfinished(name):
            return
        run = self._runs[name]
        log.info("run.released", extra=fields(run=name))
        if not run.task:
            self._forget(run)
        elif not run.task.cancelling():
            run.task.cancel()

    def stop_starting(self) -> None:
        self._starting = False

    def let_go_of_queued(self) -> None:
        for name, run in list(self._runs.items()):
            if run.journaled and not run.task:
                self.let_go(name)

    async def shut_down(self, seconds: float) -> None:
        """End the runs that cannot outlive this process, and leave the others for adoption."""
        for name, run in list(self._runs.items()):
            agent = self._agents.get(run.record.agent)
            if run.task and agent and agent.kind == "command":
                self._order_end(run, Label.INTERRUPTED, "the gateway shut down before the run had ended")
            elif run.journaled and not run.ordered_end:
                self.let_go(name)
        if tasks := [run.task for run in self._runs.values() if run.task]:
            await asyncio.wait(tasks, timeout=seconds)

    def _hold(self, record: Record, prompt: str) -> _Run:
        self._schedule.hold(record.agent, _size(prompt))
        run = self._runs[record.id] = _Run(record, prompt)
        return run

    def _enqueue(self, run: _Run) -> None:
        run.journaled = True
        if run.ordered_end or run.record.state is State.RUNNING:  # no limit may leave a run unwatched
            self._start(run)
        else:
            self._schedule.enqueue(run.record.agent, run.record.id)
            self._start_what_fits()

    def _start_what_fits(self) -> None:
        while self._starting and (name := self._schedule.next_run()):
            self._start(self._runs[name])

    def _start(self, run: _Run) -> None:
        self._schedule.start(run.record.agent, run.record.id)
        run.task = self._tasks.create_task(self._carry(run))
        run.task.add_done_callback(lambda _: self._forget(run))

    def _forget(self, run: _Run) -> None:
        del self._runs[run.record.id]
        self._schedule.forget(run.record.agent, run.record.id, _size(run.prompt), started=bool(run.task))
        self._start_what_fits()

    def _order_end(self, run: _Run, label: Label, detail: str) -> None:
        run.ordered_end = run.ordered_end or (label, detail)
        if run.supervisor:
            (run.supervisor.cancel if label is Label.CANCELLED else run.supervisor.interrupt)(detail)
        elif run.journaled and not run.task:
            self._start(run)

    async def _carry(self, run: _Run) -> None:
        try:
            await self._supervise(run)
        except Exception as error:  # a fault of ours must still end the run, and spare the others
            log.exception("could not carry a run", extra=fields(run=run.record.id))
            record = run.supervisor.record if run.supervisor else run.record
            if not record.state.final:
                failure = own_failure(Label.INTERRUPTED, f"the gateway could not carry the run: {error!r}")
                with contextlib.suppress(Exception):  # if even this fails, adoption will try again
                    Recorder(record, self._journal, self._redactor).run_ended(failure, EndedBy.AGENT)
        await self._journal.flush()

    async def _supervise(self, run: _Run) -> None:
        configured = self._agents.get(run.record.agent)
        if not configured and run.record.attempts:
            from stopline.processes.process_tree import kill_leftovers

            await kill_leftovers(run.record.id)
        limits = configured.config.limits if configured else Limits()
        async with (
            configured.for_one_run() if configured else contextlib.nullcontext(RemovedAgent()) as agent
        ):
            run.supervisor = Supervisor(run.record, agent, run.prompt, limits, self._journal, self._redactor)
            if run.ordered_end:
                self._order_end(run, *run.ordered_end)
            await run.supervisor.run()
