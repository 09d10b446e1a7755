"""Brings a saved run back, and saves the present one as it goes."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from stopline.agents.command import Invocation
from stopline.jobs.options import JobOptions
from stopline.jobs.state.folder import StateFolder
from stopline.jobs.state.identity import JobIdentity
from stopline.jobs.state.saved import DamagedError, SavedState
from stopline.jobs.state.sessions import SavedSessions
from stopline.jobs.state.working_tree import WorkingTree, note_on_changes
from stopline.processes.tasks import to_the_end
from stopline.processes.temporary import temporary_folder
from stopline.processes.threads import in_thread
from stopline.redaction import Redactor
from stopline.runs.events import EventType, RunEvent, record_after
from stopline.runs.plan import Continuation
from stopline.runs.record import MAX_TOOL_CALLS, Record, State, ToolCall

INTERVAL = 1.0  # agents write their files a little after they tell of a step
SHORTEST_PAUSE = 0.1
PAUSE_PER_SAVE = 5  # times the last save's length, which bounds their share of a core


class StateKeeper:
    """A sink for run events. Entering it, and `restore`, raise ValueError if the folder cannot be used."""

    def __init__(
        self,
        given: Path,
        options: JobOptions,
        argv: Sequence[str],
        prompt: str | None,
        agents: Mapping[str | None, Invocation | None],
        redactor: Redactor,
    ) -> None:
        """`agents` has the run's own under `None`, and its fallbacks by name. A server has no command."""
        if found := agents[None]:
            _check_agent(found)
        self._given, self._options, self._agents, self._redactor = given, options, agents, redactor
        self._identity = JobIdentity(argv, prompt, options, found)
        self._earlier_calls: tuple[ToolCall, ...] = ()
        self._replaces_another_job = False
        self._saved: SavedState | None = None
        self._record: Record | None = None
        self._changed = asyncio.Event()
        self._tree_changed = True
        self._closing = asyncio.Event()
        self._saver: asyncio.Task[None] | None = None
        self._warned = False
        self.warn: Callable[[str], None] = lambda _: None

    async def __aenter__(self) -> Self:
        try:
            with ExitStack() as opened:
                self._folder = StateFolder(self._given)
                opened.callback(self._folder.release)
                scratch = opened.enter_context(temporary_folder())
                self._opened = opened.pop_all()
        except BlockingIOError:
            raise ValueError(f"--state: another run is using {self._given}") from None
        except OSError as error:
            raise ValueError(
                f"--state: cannot use {error.filename or self._given}: {error.strerror}"
            ) from None
        ignored = [self._folder.path, *filter(None, [self._options.result])]
        directory = Path(self._options.directory or ".")
        self._tree = WorkingTree(directory, ignored, self._redactor) if self._agents[None] else None
        self._sessions = SavedSessions(self._agents, self._folder.path, scratch, self._redactor)
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._opened:
            await to_the_end(self._stop_saving())

    @property
    def can_go_on(self) -> bool:
        return bool(self._saved and self._saved.worked) and self._folder.has_state()

    @property
    def how_to_go_on(self) -> str:
        return f"the session is saved in {self._given}: run the same command again to go on"

    def warnings(self) -> Iterator[str]:
        if self._replaces_another_job:
            yield f"starting afresh: the run saved in {self._given} had another command or prompt"

    async def restore(self) -> Continuation | None:
        """Put the session back, if the folder holds an unfinished run of this very job."""
        try:
            saved = await in_thread(self._folder.read)
            if not (saved and saved.worked):
                return None
            if not await self._identity.matches(saved):
                self._replaces_another_job = True
                return None
            sessions, note = await to_the_end(asyncio.to_thread(self._put_back, saved))
        except DamagedError as error:
            raise ValueError(
                f"--state: the state in {self._folder.path} is damaged: {error}. "
                "It is left as it is; delete that folder to start afresh"
            ) from None
        except OSError as error:
            raise ValueError(f"--state: cannot bring the session back: {error}") from None
        self._saved = saved
        before = saved.earlier_calls[-1].number if saved.earlier_calls else 0
        calls = (
            *saved.earlier_calls,
            *(replace(c, number=before + c.number) for c in saved.record.tool_calls),
        )
        self._earlier_calls = tuple(replace(call, attempt=0) for call in calls[-MAX_TOOL_CALLS:])
        return Continuation(
            replace(saved.record, tool_calls=calls[-MAX_TOOL_CALLS:]), note=note, sessions=sessions
        )

    def emit(self, event: RunEvent) -> None:
        if event.type in (EventType.ANSWER, EventType.VERDICT):
            return
        self._record = record_after(self._record, event) if self._record else event.record
        self._tree_changed |= event.type in (EventType.TOOL_ENDED, EventType.ATTEMPT_ENDED)
        self._changed.set()
        self._saver = self._saver or asyncio.create_task(self._keep_saving())

    async def flush(self) -> None:
        """Nothing can be resumed before the agent has started, so it need not wait."""

    async def finish(self, record: Record) -> str | None:
        """Gives the reason if the folder could not be brought up to date."""
        await self._stop_saving()
        self._record, self._tree_changed = record, True
        try:
            await (in_thread(self._folder.clear) if record.state is State.SUCCEEDED else self._save())
        except OSError as error:
            return f"could not update the state in {self._given}: {error.strerror or error}"
        return None

    def _put_back(self, saved: SavedState) -> tuple[dict[str | None, str], str]:
        sessions = self._sessions.put_back(saved.sessions)
        return sessions, note_on_changes(saved.tree, self._tree.fingerprint()) if self._tree else ""

    async def _stop_saving(self) -> None:
        self._closing.set()
        self._changed.set()
        if self._saver:
            await self._saver

    async def _keep_saving(self) -> None:
        while not self._closing.is_set():
            self._changed.clear()
            began = time.monotonic()
            try:
                await self._save()
            except OSError as error:  # the job itself can still be finished
                if not self._warned:
                    self.warn(f"cannot save the state in {self._given}: {error.strerror or error}")
                self._warned = True
            await _wait(self._closing, max(SHORTEST_PAUSE, PAUSE_PER_SAVE * (time.monotonic() - began)))
            sleeping = self._record and self._record.attempts and self._record.attempts[-1].ended_at
            await _wait(self._changed, None if sleeping else INTERVAL)

    async def _save(self) -> None:
        record, earlier = self._record, self._saved
        if not record or (earlier and earlier.worked and not any(a.session for a in record.attempts)):
            return  # the earlier run's state is still the better one
        worked = record.tools_ran or bool(record.usage.output_tokens) or bool(earlier and earlier.worked)
        job = self._identity
        state = SavedState(job.command, *job.stdin(), record, worked, earlier_calls=self._earlier_calls)
        look_at_tree, self._tree_changed = self._tree_changed, False
        self._saved = await in_thread(lambda: self._write(state, earlier, look_at_tree))

    def _write(self, state: SavedState, earlier: SavedState | None, look_at_tree: bool) -> SavedState:
        self._folder.prepare()
        state = replace(state, sessions=self._sessions.update(state.record))
        if self._tree:
            state = replace(
                state, tree=earlier.tree if earlier and not look_at_tree else self._tree.fingerprint()
            )
        if state != earlier or not self._folder.has_state():
            self._folder.write(state)
        return state


async def _wait(event: asyncio.Event, timeout: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()


def _check_agent(found: Invocation) -> None:
    if not (found.spec.session_files and found.line and found.line.resumable):
        raise ValueError("--state needs a known agent's own command, with a session that can be resumed")
    if found.line.converses:  # a later run could not tell which of its messages had been answered
        raise ValueError(
            "--state cannot go on with a conversation: have its caller resume the session by its id"
        )
