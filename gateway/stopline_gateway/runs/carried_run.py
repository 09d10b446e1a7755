"""One run on this replica, from its turn in the queue to its end or its hand-over."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from stopline.processes.process_tree import kill_leftovers
from stopline.processes.resources import has_room
from stopline.redaction import Redactor
from stopline.runs.events import EventType, RunEvent
from stopline.runs.failures import own_failure
from stopline.runs.limits import Limits
from stopline.runs.plan import Continuation
from stopline.runs.record import MAX_TOOL_CALLS, Decision, EndedBy, Failure, Record, State
from stopline.runs.recorder import Recorder
from stopline.runs.seam import Agent, Exit
from stopline.runs.supervisor import Supervisor
from stopline.verdict import Label
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.ownership import Job
from stopline_gateway.journal.sealing import UNREADABLE
from stopline_gateway.logs import fields, log
from stopline_gateway.runs.agents import ConfiguredAgent
from stopline_gateway.runs.commands import GatewayCommand, RemovedAgent
from stopline_gateway.runs.crashes import WENT_AWAY, end_of_open_attempt, finds_session
from stopline_gateway.runs.queue_control import QueueControl

CANCELLED = own_failure(Label.CANCELLED, "cancelled through the gateway's API")
AGENT_REMOVED = own_failure(Label.INTERRUPTED, "its agent has left the config")
_UNREADABLE = own_failure(Label.INTERRUPTED, f"its prompt {UNREADABLE}")
_SHORTAGE_PAUSE = 0.25
_AS_ACCEPTED = ("id", "surface", "agent", "created_at", "prompt", "parent", "caller", "metadata")
# Reading a running record means replaying the small events since the last whole one.
_SMALL_EVENTS_A_RECORD = 4 * MAX_TOOL_CALLS


class Surroundings(NamedTuple):
    """A run keeps those that it began with, through any reload."""

    agents: Mapping[str, ConfiguredAgent]
    redactor: Redactor
    journal: Journal
    queues: QueueControl
    tasks: asyncio.TaskGroup


class CarriedRun:
    """It is also its supervisor's sink, since a run that fails in a held queue does not end."""

    def __init__(
        self, job: Job, prompt: str | None, around: Surroundings, doom: Failure | None = None
    ) -> None:
        """A run with a `doom` is here only to be ended with it."""
        self._job = job
        self._prompt = prompt
        self._around = around
        self._configured = around.agents.get(job.record.agent)
        self._supervisor: Supervisor | None = None
        self._ending: RunEvent | None = None
        self._small_events = 0
        self._leaving = False
        self._doom = CANCELLED if job.cancelled else doom
        if not self._configured or prompt is None:
            self._doom = self._doom or (_UNREADABLE if self._configured else AGENT_REMOVED)
        hold = around.queues.of(job.record.agent).hold
        self._probing = bool(hold and hold.probe == job.record.id)

    @property
    def record(self) -> Record:
        return self._supervisor.record if self._supervisor else self._job.record

    @property
    def ending(self) -> bool:
        return self._ending is not None

    def end_as(self, failure: Failure) -> None:
        self._doom = self._doom or failure
        if supervisor := self._supervisor:
            (supervisor.cancel if failure.label == Label.CANCELLED else supervisor.interrupt)(failure.detail)

    def suspend(self) -> bool:
        """Begin to stop for a shutdown. False for a server's session, which goes on without us."""
        self._leaving = True
        if self._doom or self._ending or not self._supervisor:
            return True
        if self._supervisor.agent.traits.adoptable:
            return False
        self._supervisor.suspend()
        return True

    def emit(self, event: RunEvent) -> None:
        if event.type is EventType.RUN_ENDED:
            self._ending = event
            return
        journal = self._around.journal
        journal.emit(event, self._job.record.caller)
        if self._probing and self._shows_a_response(event):
            self._probing = False
            self._around.tasks.create_task(self._around.queues.provider_is_back(self._job.record.agent))
        self._small_events = 0 if event.record else self._small_events + bool(event.tool_call or event.usage)
        if self._small_events >= _SMALL_EVENTS_A_RECORD:
            self.emit(
                RunEvent(
                    type=EventType.RUN_UPDATED,
                    run=event.run,
                    at=event.at,
                    attempt=event.attempt,
                    record=self.record,
                )
            )

    async def flush(self) -> None:
        await self._around.journal.flush()

    async def carry(self) -> None:
        try:
            await self._supervise()
        except Exception as error:  # a fault of ours must still end the run, and leave the others alone
            log.exception("could not carry a run", extra=fields(run=self.record.id))
            if not self._ending:
                with contextlib.suppress(Exception):  # if even this fails, it is taken up again
                    self._end(
                        own_failure(Label.INTERRUPTED, f"the gateway could not carry the run: {error!r}")
                    )
        finally:
            self._supervisor = None  # it refers back to us, and would keep the answer until a rare collection
        if self._ending:
            self._around.journal.emit(await self._last_event(self._ending))
        await self.flush()

    async def _supervise(self) -> None:
        job, configured = self._job, self._configured
        if job.record.state is State.QUEUED and configured and configured.kind == "command":
            while not (has_room() or self._doom or self._leaving):  # noqa: ASYNC110
                await asyncio.sleep(_SHORTAGE_PAUSE)
        after_crash = await self._clear_away() if job.record.attempts else None
        if self._doom and not job.record.attempts:
            self._end(self._doom)
        elif self._doom or not self._leaving:
            async with contextlib.AsyncExitStack() as stack:
                self._supervisor = await self._new_supervisor(stack, after_crash)
                if self._doom:
                    self.end_as(self._doom)
                await self._supervisor.run()

    async def _new_supervisor(self, stack: contextlib.AsyncExitStack, after_crash: Exit | None) -> Supervisor:
        async def opened(each: ConfiguredAgent) -> Agent:
            agent = await stack.enter_async_context(each.for_one_run())
            return GatewayCommand(agent, after_crash) if each.kind == "command" else agent

        (record, task, *_), configured, redactor = self._job, self._configured, self._around.redactor
        if not configured:
            return Supervisor(record, RemovedAgent(), "", Limits(), self, redactor)
        # Another agent would need the whole prompt, which an old run no longer has.
        others = configured.config.fallback if self._prompt else ()
        plan = configured.plan._replace(
            fallback_agents={name: await opened(self._around.agents[name]) for name in others},
            continuation=Continuation(task.earlier, task.follow_up) if task.earlier else None,
        )
        agent, limits = await opened(configured), configured.config.limits
        return Supervisor(record, agent, self._prompt or "", limits, self, redactor, plan)

    async def _clear_away(self) -> Exit | None:
        """Stop what another gateway left of a command, and say how its open attempt ends, if it ran."""
        record, last = self._job.record, self._job.record.attempts[-1]
        owner = self._around.agents.get((last.changed and last.changed.agent) or record.agent)
        if owner and owner.kind == "opencode":
            return None
        await kill_leftovers(record.id)
        if last.ended_at:
            if last.decision is Decision.RESUME and not await finds_session(self._job, owner):
                self.end_as(own_failure(Label.INTERRUPTED, f"{WENT_AWAY}, and its session is not here"))
            return None
        if not last.handle:  # which is committed before a process starts
            return None
        return await end_of_open_attempt(self._job, owner, self._around.journal)

    def _shows_a_response(self, event: RunEvent) -> bool:
        """What a plain command prints may as well be its error."""
        readable = bool(self._supervisor and self._supervisor.agent.traits.shows_tools)
        return event.type is EventType.TOOL_STARTED or (event.type is EventType.ANSWER and readable)

    def _end(self, failure: Failure) -> None:
        record = self.record
        if record.attempts and not record.attempts[-1].ended_at:
            record = replace(record, tools_ran=True)  # nobody was watching
        ended_by = (
            EndedBy.VERDICT if failure.kind else EndedBy.CANCEL if failure is self._doom else EndedBy.AGENT
        )
        Recorder(record, self, self._around.redactor).run_ended(failure, ended_by)

    async def _last_event(self, ending: RunEvent) -> RunEvent:
        ended, queues = ending.record, self._around.queues
        assert ended
        if self._doom or not self._configured or not queues.is_affected_by(ended):
            return ending
        if not await queues.run_ended(ended, self._configured.config.hold) or self._job.awaited:
            return ending
        as_accepted = {name: getattr(ended, name) for name in _AS_ACCEPTED}
        return RunEvent(type=EventType.RUN_QUEUED, run=ended.id, at=ending.at, record=Record(**as_accepted))
