"""`opencode run`, attached to a private server, because alone it reports no retries."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from stopline.agents.console import chunks_of
from stopline.agents.opencode.api import OpenCodeError
from stopline.agents.opencode.command_line import OpenCodeCommandLine
from stopline.agents.opencode.follower import Follower, LostError, obey
from stopline.agents.opencode.printing import RunPrintout, plain
from stopline.agents.opencode.private_server import READY, PrivateServer
from stopline.agents.opencode.server import OpenCodeServer
from stopline.agents.options import Options
from stopline.agents.process_agent import clear_away
from stopline.agents.spec import AgentSpec, Command
from stopline.agents.tap import tapped
from stopline.json_values import Object, object_at
from stopline.processes.process import LINGER, READ_SIZE, Consumer, Feed, NotStartedError, Process
from stopline.processes.tasks import cancel_all, first_of
from stopline.runs import observations as seen
from stopline.runs.plan import Verify
from stopline.runs.seam import Exit, Link, Outcome, Traits, Turn

FILE = ("-f", "--file")
MAX_ATTACHED_FILE = 10 << 20
CATCH_UP_SECONDS = 5.0


def can_attach(command: Command) -> bool:
    """Attached, `--file` takes only small, regular files."""
    files = _files(command, OpenCodeCommandLine(command.arguments).options)
    return all(file.is_file() and file.stat().st_size <= MAX_ATTACHED_FILE for file in files)


def _directory(command: Command, options: Options) -> Path:
    return Path(command.directory or ".", options.value("--dir") or ".").resolve()


def _files(command: Command, options: Options) -> list[Path]:
    """By their whole paths, since an attached command does not look for them in `--dir`."""
    return [_directory(command, options) / name for name in options.values(*FILE)]


class OpenCodeRunAgent:
    traits = Traits(stoppable_descendants=True, exits_after_turn=True)

    def __init__(self, spec: AgentSpec, command: Command) -> None:
        self.name = spec.name
        self._spec, self._command = spec, command
        self._own_model: str | None = None  # a session stays on a fallback's model until it is given another
        self._fell_back = False

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        if turn.adopt:
            return await clear_away(turn.run)
        await link.commit(turn.run)
        self._command.console.drop_held()
        self._fell_back = self._fell_back or turn.model is not None
        if self._fell_back and not turn.model:
            turn = turn._replace(model=self._own_model)
        try:
            async with tapped(self._spec, self._command.for_turn(turn), link.observe) as tap:
                attempt = _AttachedAttempt(tap.command, turn, link)
                ended = await attempt.run()
        except NotStartedError as error:
            return error.exit
        if not self._fell_back:
            self._own_model = attempt.model
        return ended._replace(detail=ended.detail or tap.detail)

    def checked_by(self, verify: Verify) -> Verify:
        return verify

    async def close(self) -> None:
        await self._command.console.close()


class _AttachedAttempt:
    def __init__(self, command: Command, turn: Turn, link: Link) -> None:
        self._command = command
        self._console = command.console
        self._turn = turn
        self._link = link
        self._options = OpenCodeCommandLine(command.arguments).options
        self._printout = RunPrintout(
            self._options.value("--format") == "json", self._options.has("--thinking")
        )
        self._unwritten: asyncio.Queue[bytes] = asyncio.Queue()  # the server cannot be made to wait
        self._directory = _directory(command, self._options)
        self._private = PrivateServer(command)
        self._server = OpenCodeServer(self._private.url, str(self._directory), self._private.password)
        self._began_at = _now()
        self._follower = Follower(self._server, self._observe, None, self._is_earlier, refuses=False)
        self._follower.dialect.turn.on_part = lambda part: self._print(self._printout.part(part, _now()))
        self._follower.dialect.has_files = True
        self._running: Process | None = None
        self._listening = asyncio.Event()
        self._told_an_error = False
        self._banner = self._own_output = b""

    @property
    def model(self) -> str | None:
        return self._follower.dialect.model

    def _is_earlier(self, info: Object) -> bool:
        created = object_at(info, "time").get("created")
        return isinstance(created, int) and created < self._began_at

    async def run(self) -> Exit:
        writer = asyncio.create_task(self._write())
        try:
            ended = await self._run_both()
            with contextlib.suppress(TimeoutError):  # after a stop, a stuck reader is not waited for
                async with asyncio.timeout(LINGER):
                    await self._unwritten.join()
            return ended
        finally:
            await cancel_all(writer)

    async def _run_both(self) -> Exit:
        if not self._directory.is_dir():
            raise NotStartedError(f"cannot enter {self._directory}: it is not a directory")
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._server.aclose)
            serving = await stack.enter_async_context(
                self._start(
                    self._private.words(self._options), self._private.environment(), None, self._hear_server
                )
            )
            trouble = stop = None

            async def until_stopped() -> None:
                nonlocal stop
                stop = await obey(self._link, self._server.api)

            try:
                await first_of(self._follow(stack), serving.wait(), until_stopped())
            except LostError as error:
                trouble = Exit(Outcome.LOST, detail=str(error))
            except OpenCodeError as error:
                trouble = Exit(Outcome.NOT_STARTED, detail=str(error))
            died, dialect = serving.exit(), self._follower.dialect
            if died.code is None and dialect.turn.begun and not dialect.over:
                await self._follower.tear_down(seconds=1)  # leaves the session fit to resume
            await asyncio.gather(*(process.stop() for process in (self._running, serving) if process))
        if died.code is not None and not dialect.over:
            outcome = Outcome.LOST if self._listening.is_set() else Outcome.NOT_STARTED
            return died._replace(outcome=outcome, detail=f"`opencode serve` exited with code {died.code}")
        ended = trouble or (self._running or serving).exit()
        return ended._replace(code=0) if stop and stop.finished else ended

    def _start(self, words: list[str], environment: dict[str, str], stdin: Feed, stdout: Consumer) -> Process:
        return Process(
            [*self._command.launcher, *words],
            run=self._turn.run,
            environment=environment,
            directory=self._command.directory,
            stdin=stdin,
            stdout=stdout,
            stderr=self._console.stderr.write,
        )

    def _run_words(self) -> list[str]:
        line = OpenCodeCommandLine(self._command.arguments)
        if self._turn.model:
            line = line.with_model(self._turn.model)
        if self._turn.resume:
            line = OpenCodeCommandLine(line.resumed(self._turn.resume))
        options = line.options.without("--dir", "-p", "--password", "-u", "--username", *FILE)
        if files := _files(self._command, line.options):
            options = options.plus("--file", *map(str, files))
        return options.plus("--attach", self._server.api.url).plus("--dir", str(self._directory)).words()

    def _stdin(self) -> bytes | Feed:
        feed = self._console.stdin(self._turn)
        return None if isinstance(feed, int) and os.isatty(feed) else feed

    async def _held_back(self, feed: bytes | Feed) -> AsyncIterator[bytes]:
        """The command reads stdin to its end before it connects, so it can load while the server does."""
        async for chunk in chunks_of(feed):
            yield chunk
        await self._server.first_connected.wait()

    async def _hear_server(self, chunk: bytes) -> None:
        self._banner = self._banner[-len(READY) :] + chunk
        if READY in self._banner:  # a request sent any sooner can hang
            self._listening.set()

    async def _hear_command(self, chunk: bytes) -> None:
        self._own_output = (self._own_output + chunk)[:READ_SIZE]

    def _observe(self, observation: seen.Observation) -> None:
        match observation:
            case seen.FailureReported(error, seen.Source.ERROR, descendant=None):
                self._told_an_error = True
                self._print(self._printout.error(error, self._follower.dialect.root or "", _now()))
            case seen.TurnFinished(answer=str(rest)) | seen.OutputLimitReached(answer=rest):
                if (earlier := self._link.earlier_answer) and not self._printout.as_events:
                    self._console.drop_held()
                    self._print(plain(earlier + rest))
        self._link.observe(observation)

    def _print(self, output: bytes) -> None:
        if not self._printout.as_events:
            self._console.hold(output)
        elif output:
            self._unwritten.put_nowait(output)

    async def _write(self) -> None:
        while True:
            await self._console.stdout.write(await self._unwritten.get())
            self._unwritten.task_done()

    async def _follow(self, stack: contextlib.AsyncExitStack) -> None:
        if len(self._command.launcher) > 1:  # two copies of `npx` would install into one folder at once
            await self._listening.wait()
        environment, stdin = self._private.client_environment(), self._held_back(self._stdin())
        command = self._start(self._run_words(), environment, stdin, self._hear_command)
        self._running = running = await stack.enter_async_context(command)
        turn = self._follower.dialect.turn

        async def until_the_command_ends() -> None:
            await running.wait()
            if turn.begun:  # our copy of the last events may still be on its way
                await asyncio.sleep(CATCH_UP_SECONDS)

        await first_of(self._follow_server(), until_the_command_ends())
        await running.wait()
        if not (turn.begun or self._told_an_error):  # it never got to a session, and may have said why
            self._print(self._own_output)
        await self._unwritten.join()

    async def _follow_server(self) -> None:
        # Load what talks to the server and what stops it now, while we must wait for it anyway.
        self._server.api.open()
        import stopline.processes.ending  # noqa: F401

        await self._listening.wait()
        self._server.subscribe()
        await self._server.await_events()  # only events can name the session, so polling will not do
        await self._follower.follow()


def _now() -> int:
    return int(time.time() * 1000)
