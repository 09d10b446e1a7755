"""`stopline.run()` and `stopline.arun()`."""

import asyncio
import inspect
import logging
import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import TypeAlias, TypedDict, Unpack

from stopline.agents.console import Console
from stopline.agents.outlet import Outlet
from stopline.jobs.job import SupervisedJob
from stopline.jobs.live_log import LiveLog
from stopline.jobs.options import read_options
from stopline.jobs.values import command_words, environment
from stopline.processes.tasks import to_the_end
from stopline.runs.events import RunEvent
from stopline.runs.record import Record

__all__ = ["Record", "RunEvent", "RunOptions", "arun", "run"]

AnyPath: TypeAlias = str | os.PathLike[str]
CommandLike: TypeAlias = AnyPath | Sequence[AnyPath]
Duration: TypeAlias = str | float | timedelta | None


class RunOptions(TypedDict, total=False):
    """The flags of `stopline run`. A number as a duration is seconds."""

    patience: Duration
    stall: Duration
    tool_timeout: Duration
    verify: CommandLike | None
    state: AnyPath | None
    fallback_env: str | Mapping[str, str] | Sequence[str | Mapping[str, str]] | None
    fallback_model: str | Sequence[str] | None
    fallback_command: str | Sequence[CommandLike] | None
    attempts: int | None
    inactivity: Duration
    deadline: Duration
    max_tokens: int | None
    result: AnyPath | None
    report_to: str | None
    quiet: bool
    agent: str | None
    directory: AnyPath | None
    tap: bool
    opencode: str | None
    model: str | None
    restart_on_overflow: bool


async def arun(
    command: CommandLike = (),
    *,
    prompt: str | None = None,
    on_event: Callable[[RunEvent], object] | None = None,
    env: Mapping[str, str] | None = None,
    **options: Unpack[RunOptions],
) -> Record:
    """Run an agent to its end and return the record, whether it succeeded or not.

    `prompt` goes to the command's stdin, and `env` replaces this process's environment for it. `on_event`
    may be a coroutine function. A bad option raises ValueError before anything starts. If this is cancelled,
    or `on_event` raises, the agent is stopped before the exception goes on.
    """
    checked = read_options({"quiet": True, **options})
    if not isinstance(prompt, str | None):
        raise ValueError(f"prompt: expected text, not {type(prompt).__name__}")
    argv = command_words(command) if command else ()
    environ = environment(os.environ if env is None else env)
    job = SupervisedJob(argv, checked, prompt, environ, Console(attached=False))
    events = _EventQueue(wanted=on_event is not None)
    async with job:
        running = asyncio.create_task(_run_and_report(job, events, logged=not checked.quiet))
        running.add_done_callback(lambda _: events.waiting.put_nowait(None))
        try:
            while (event := await events.waiting.get()) and on_event:
                if inspect.isawaitable(handled := on_event(event)):
                    await handled
        finally:
            if not running.done():
                job.cancel("its caller stopped it")
                await to_the_end(asyncio.wait([running]))
    return running.result()


def run(
    command: CommandLike = (),
    *,
    prompt: str | None = None,
    on_event: Callable[[RunEvent], object] | None = None,
    env: Mapping[str, str] | None = None,
    **options: Unpack[RunOptions],
) -> Record:
    """Like `arun`, but it blocks. It works in any thread, and calls `on_event` in that thread."""
    if inspect.iscoroutinefunction(on_event):
        raise ValueError("on_event: a coroutine function needs stopline.arun()")
    events: queue.SimpleQueue[RunEvent | None] = queue.SimpleQueue()
    outcome: Future[Record] = Future()
    interrupted: Future[None] = Future()

    async def supervise() -> Record:
        task = asyncio.current_task()
        assert task
        asyncio.wrap_future(interrupted).add_done_callback(task.cancel)
        return await arun(command, prompt=prompt, on_event=on_event and events.put, env=env, **options)

    def work() -> None:
        try:
            outcome.set_result(asyncio.run(supervise()))
        except BaseException as error:
            outcome.set_exception(error)
        events.put(None)

    # A thread of its own needs no signal handler, and does not mind a loop that runs in the caller's.
    thread = threading.Thread(target=work, name="stopline", daemon=True)
    thread.start()
    try:
        while (event := events.get()) and on_event:
            on_event(event)
    except BaseException:
        interrupted.set_result(None)
        raise
    finally:
        thread.join()
    return outcome.result()


class _EventQueue:
    """Lets a slow `on_event` fall behind without holding the run up."""

    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted
        self.waiting: asyncio.Queue[RunEvent | None] = asyncio.Queue()

    def emit(self, event: RunEvent) -> None:
        if self._wanted:
            self.waiting.put_nowait(event)

    async def flush(self) -> None:
        """Nothing here is durable."""


async def _run_and_report(job: SupervisedJob, events: _EventQueue, logged: bool) -> Record:
    problems: list[str] = []
    job.warn = problems.append
    if logged:
        async with LiveLog(Outlet(2), job.subject.name, job.redactor) as log:
            record = await job.run(events, log)
            log.say_ending(record, stderr_shown=False)
            await log.flush()
    else:
        record = await job.run(events)
    await job.report(record)
    for problem in (*problems, *job.unwritten):
        logging.getLogger("stopline").warning("%s", problem)
    return record
