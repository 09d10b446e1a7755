"""One running command: its pipes, its exit, and the teardown of all that it started.

The pipes are our own because uvloop's are sockets, on which `echo > /dev/stderr` fails, and because
asyncio's `wait()` does not return while a stray child holds them open.
"""

import asyncio
import errno
import fcntl
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self, TypeAlias

from stopline.processes.process_tree import GRACE, ProcessTree
from stopline.processes.resources import SHORTAGE_CODE, SHORTAGES
from stopline.processes.tasks import to_the_end
from stopline.processes.threads import in_thread
from stopline.runs.seam import Exit, Outcome

READ_SIZE = 1 << 20  # no pipe holds more, so one read empties it
USUAL_PIPE_SIZE = 1 << 16
TAIL_SIZE = 8192
LINGER = 0.5  # for a child such as `tee` to pass on the last of the output

# Takes a chunk of output; the command waits while it does. Raising BrokenPipeError closes the pipe.
Consumer: TypeAlias = Callable[[bytes], Awaitable[None]]
# Chunks to write as they come, a descriptor to inherit, or nothing.
Feed: TypeAlias = AsyncIterator[bytes] | int | None


class NotStartedError(Exception):
    def __init__(self, detail: str, code: int = 126) -> None:
        super().__init__(detail)
        self.exit = Exit(Outcome.NOT_STARTED, code, detail=detail)


class Process:
    """`async with` starts the command; leaving the block ends whatever is left of its tree.

    A stream without a consumer is inherited. On a `terminal` the command stays in our session, so that
    it can ask for a password. With `keep_leftovers`, what it leaves behind when it exits runs on.
    `pass_descriptors` hands on those that we inherited, such as a shell's `<(…)`. `grace` is the time
    between SIGTERM and SIGKILL; with 0 there is no SIGTERM.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        run: str,
        environment: Mapping[str, str],
        directory: str | None = None,
        stdin: bytes | Feed = None,
        stdout: Consumer | None,
        stderr: Consumer | None,
        terminal: bool = False,
        keep_leftovers: bool = False,
        pass_descriptors: bool = False,
        grace: float = GRACE,
    ) -> None:
        self._argv, self._environment, self._directory = argv, environment, directory
        self._stdin, self._stdout, self._stderr = stdin, stdout, stderr
        self._terminal, self._pass_descriptors = terminal, pass_descriptors
        self._keep_leftovers = keep_leftovers
        self._tree = ProcessTree(run)
        self.grace = grace
        self._tail = b""
        self._pumps: list[asyncio.Task[None]] = []
        self._feeder: asyncio.Task[None] | None = None
        self._readable: list[asyncio.Event] = []
        self._over = False  # nothing that we wait for can write any more

    async def __aenter__(self) -> Self:
        self._child = child = self._start()
        try:
            self._exited = in_thread(child.wait)
        except RuntimeError as error:  # no thread is to be had
            with child:
                child.kill()
            self._tree.release()
            raise NotStartedError(f"cannot run {self._argv[0]} now: {error}", SHORTAGE_CODE) from error
        self._exited.add_done_callback(lambda _: self._tree.leader_exited())
        if child.stdout and self._stdout:
            self._pumps.append(asyncio.create_task(self._pump(child.stdout, self._stdout)))
        if child.stderr:
            self._pumps.append(asyncio.create_task(self._pump(child.stderr, self._keep_tail)))
        if child.stdin and isinstance(self._stdin, AsyncIterator):
            self._feeder = asyncio.create_task(_feed(child.stdin, self._stdin))
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                await self.stop()
        finally:
            await to_the_end(self._clean_up())

    async def _clean_up(self) -> None:
        try:
            if not self._over:  # before its stdin closes, which would pass half a prompt for the whole
                await self._tree.end(grace=0)
        finally:
            tasks = [*self._pumps, *filter(None, [self._feeder])]
            for task in tasks:
                task.cancel()
            ends = await asyncio.gather(*tasks, return_exceptions=True)
            for pipe in filter(None, (self._child.stdin, self._child.stdout, self._child.stderr)):
                pipe.close()
        for end in ends:
            if isinstance(end, Exception):
                raise end

    async def wait(self) -> None:
        """Until the command has exited, its leftovers are gone and its output is consumed. Cancellable."""
        await asyncio.shield(self._exited)
        await self._drained(LINGER)
        if self._keep_leftovers:
            self._tree.release()
        else:
            await self._tree.end()
        self._finish_reading()
        await self._drained(None)

    async def stop(self, grace: float | None = None) -> None:
        """End the whole tree, and take its last words unless our own reader is stuck."""
        if not self._over:
            await self._tree.end(self.grace if grace is None else grace)
            self._finish_reading()
            await asyncio.wait([self._exited], timeout=LINGER)
            await self._drained(LINGER)

    def exit(self) -> Exit:
        code = self._child.returncode
        if code is not None and code < 0:
            code = 128 - code
        return Exit(Outcome.ENDED, code, self._tail.decode(errors="replace"))

    def _start(self) -> "subprocess.Popen[bytes]":
        try:
            with self._tree.starting(self._environment) as environment:
                try:
                    child = self._spawn(self._argv, environment)
                except OSError as error:
                    if error.errno != errno.ENOEXEC or not (script := self._script()):
                        raise
                    child = self._spawn(["/bin/sh", script, *self._argv[1:]], environment)  # as shells do
        except ValueError as error:
            raise NotStartedError(f"cannot run {self._argv[0]}: {error}") from error
        except OSError as error:
            raise self._not_started(error) from error
        self._tree.leader_started(child.pid, own_session=not self._terminal)
        return child

    def _spawn(self, argv: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        stdin = subprocess.DEVNULL if self._stdin is None else self._stdin
        with ExitStack() as stack:
            if isinstance(stdin, bytes):
                stdin = stack.enter_context(_file_holding(stdin)).fileno()
            return subprocess.Popen(
                argv,
                bufsize=0,
                stdin=stdin if isinstance(stdin, int) else subprocess.PIPE,
                stdout=subprocess.PIPE if self._stdout else None,
                stderr=subprocess.PIPE if self._stderr else None,
                close_fds=not self._pass_descriptors,
                cwd=self._directory,
                env=environment,
                start_new_session=not self._terminal,
            )

    def _script(self) -> str | None:
        """The program's path, if it is there and is text."""
        from shutil import which

        program = self._argv[0]
        if "/" in program:
            program = str(Path(self._directory or "", program).absolute())
        if path := which(program, path=self._environment.get("PATH")):
            with suppress(OSError), Path(path).open("rb") as file:
                return None if b"\0" in file.readline(80) else path
        return None

    def _not_started(self, error: OSError) -> NotStartedError:
        program = self._argv[0]
        if error.errno in SHORTAGES:
            return NotStartedError(f"cannot run {program} now: {error.strerror}", SHORTAGE_CODE)
        if self._directory is not None and error.filename == self._directory:
            return NotStartedError(f"cannot enter {self._directory}: {error.strerror}")
        if not isinstance(error, FileNotFoundError):
            return NotStartedError(f"cannot run {program}: {error.strerror}")
        if self._script():
            cause = "its #! line names an interpreter that is not there, or ends in CRLF"
            return NotStartedError(f"cannot run {program}: {cause}", 127)
        return NotStartedError(f"{program}: command not found", 127)

    async def _keep_tail(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk[-TAIL_SIZE:])[-TAIL_SIZE:]
        if self._stderr:
            await self._stderr(chunk)

    async def _pump(self, pipe: IO[bytes], consume: Consumer) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        self._readable.append(readable)
        os.set_blocking(pipe.fileno(), False)
        with pipe, suppress(BrokenPipeError):
            while True:
                last = self._over
                if (chunk := pipe.read(READ_SIZE)) == b"":
                    return
                if chunk:
                    if len(chunk) == USUAL_PIPE_SIZE:
                        _widen(pipe)
                    await consume(chunk)
                if last:
                    return
                if not self._over:
                    await _ready(pipe, readable, loop.add_reader, loop.remove_reader)

    def _finish_reading(self) -> None:
        self._over = True
        for readable in self._readable:
            readable.set()

    async def _drained(self, timeout: float | None) -> None:
        if self._pumps:
            await asyncio.wait(self._pumps, timeout=timeout)


def _file_holding(data: bytes) -> IO[bytes]:
    """A pipe that our death closes would pass a part of the input for the whole. A file is whole at once."""
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = os.fdopen(os.memfd_create("stdin"), "w+b")
    else:
        from tempfile import TemporaryFile

        file = TemporaryFile()  # noqa: SIM115 - the caller closes it
    file.write(data)
    file.seek(0)
    return file


def _widen(pipe: IO[bytes]) -> None:
    """A flood costs far less in large reads. Only a full pipe grows: Linux rations their total size."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, READ_SIZE)


async def _feed(pipe: IO[bytes], chunks: AsyncIterator[bytes]) -> None:
    loop, writable = asyncio.get_running_loop(), asyncio.Event()
    os.set_blocking(pipe.fileno(), False)
    with pipe, suppress(BrokenPipeError):  # a command need not read its input
        async for chunk in chunks:
            rest = memoryview(chunk)
            while rest := rest[pipe.write(rest) or 0 :]:
                await _ready(pipe, writable, loop.add_writer, loop.remove_writer)


async def _ready(
    pipe: IO[bytes], event: asyncio.Event, watch: Callable[..., object], unwatch: Callable[[int], object]
) -> None:
    event.clear()
    watch(pipe.fileno(), event.set)
    try:
        await event.wait()
    finally:
        unwatch(pipe.fileno())
