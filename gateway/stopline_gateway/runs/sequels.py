"""The new run that resumes, follows up or repeats one that has ended."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from stopline.redaction import MASK
from stopline.runs.record import Record, State, Surface
from stopline_gateway.contract import RECORD
from stopline_gateway.errors import ConflictError
from stopline_gateway.journal import queries
from stopline_gateway.journal.entries import Task
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.sealing import UNREADABLE
from stopline_gateway.runs.runner import Runner, Submission


class _Ended(NamedTuple):
    record: Record
    task: Task | None  # kept for a week, unless the run succeeded

    @property
    def why_no_prompt(self) -> str:
        sealed = self.task and self.task.prompt.sealed
        return UNREADABLE if sealed else "is no longer kept: start a new run with it"


class Sequels:
    """Each method raises `ConflictError` if the run cannot be carried on that way."""

    def __init__(self, journal: Journal, runner: Runner) -> None:
        self._journal = journal
        self._runner = runner

    async def rerun(self, run: str) -> Submission:
        ended = await self._ended(run)
        if not (prompt := await self._whole_prompt(ended)):
            raise ConflictError(f"the whole prompt of {run} {ended.why_no_prompt}")
        return _sequel(ended.record, prompt)

    async def follow_up(self, run: str, prompt: str) -> Submission:
        ended = await self._ended(run)
        return replace(_sequel(ended.record, prompt), earlier=await self._in_session(ended), follow_up=True)

    async def finish(self, run: str) -> Submission:
        """If the run was resumed before, the job goes on from where that run stopped."""
        latest = await self._journal.read(partial(queries.latest_resume, run=run))
        if latest != run and not await self._has_failed(latest):
            raise ConflictError(f"{run} has already been resumed, as {latest}")
        ended = await self._ended(latest)
        record, task, prompt = *ended, await self._whole_prompt(ended)
        if record.state is State.SUCCEEDED:
            raise ConflictError(
                f"{run} succeeded, so there is nothing to finish: send a prompt to follow it up"
            )
        sequel = replace(_sequel(record, prompt), parent=run, finishes=latest)
        if record.tools_ran or (record.session and not (task and prompt)):
            return replace(sequel, earlier=await self._in_session(ended))
        # Nothing was done, and the session may not even hold the prompt. So the same task is set again.
        if task and task.earlier and (prompt or not task.follow_up):
            earlier = await self._in_session(_Ended(task.earlier, None))
            return replace(sequel, earlier=earlier, follow_up=task.follow_up)
        if not prompt or (record.parent and not task):
            raise ConflictError(f"{run} has no session, and its whole prompt {ended.why_no_prompt}")
        return sequel

    async def _has_failed(self, run: str) -> bool:
        ended = await self._journal.read(partial(_read, run=run))
        return bool(ended and ended.record.failure)

    async def _ended(self, run: str) -> _Ended:
        if not (ended := await self._journal.read(partial(_read, run=run))):
            raise ConflictError(f"{run} is no longer in the journal")
        if ended.record.surface is not Surface.GATEWAY:
            raise ConflictError(f"{run} ran in CI, where its session and its prompt are")
        if not ended.record.state.final:
            raise ConflictError(f"{run} has not ended: wait for it, or cancel it")
        if ended.record.agent not in self._runner.agents:
            raise ConflictError(f"the agent of {run}, {ended.record.agent}, has left the config")
        return ended

    async def _in_session(self, ended: _Ended) -> Record:
        """The record that names the session to go on in."""
        record = ended.record
        if not record.session and ended.task and ended.task.earlier:
            record = ended.task.earlier
        if not record.session:
            raise ConflictError(f"{record.id} has no session to go on in; rerun starts it afresh")
        if not await self._runner.agents[record.agent].has_session(record.session):
            raise ConflictError(f"the session of {record.id} is gone; rerun starts it afresh")
        return record

    async def _whole_prompt(self, ended: _Ended) -> str:
        """Empty if it is gone. A record has all of a short prompt that held no secret."""
        if ended.task:
            return await asyncio.to_thread(self._runner.sealer.open, ended.task.prompt) or ""
        shown = ended.record.prompt or ""
        return "" if MASK in shown or shown.endswith("…") else shown


def _read(connection: Connection, run: str) -> _Ended | None:
    standing = queries.standing_of(connection, run)
    return (
        _Ended(RECORD.validate_json(standing.record), queries.kept_task(connection, run))
        if standing
        else None
    )


def _sequel(record: Record, prompt: str) -> Submission:
    """It belongs to the same caller, even if an operator asks for it."""
    return Submission(record.agent, prompt, record.caller, record.metadata, parent=record.id)
