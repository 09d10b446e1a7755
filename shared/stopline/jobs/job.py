"""Puts a job together from its options, runs it, and leaves its record where it was asked for."""

import asyncio
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from stopline import known_secrets
from stopline.agents.console import Console
from stopline.jobs.options import REPORT_TOKEN, JobOptions
from stopline.jobs.result_file import ResultFile
from stopline.jobs.subjects import (
    Subject,
    command_subject,
    fallback_subjects,
    missing_programs,
    server_subject,
)
from stopline.jobs.values import fallback_values
from stopline.redaction import Redactor
from stopline.runs.events import RunEvent, Sink
from stopline.runs.plan import Continuation, Plan
from stopline.runs.record import Record, Surface
from stopline.runs.recorder import new_record
from stopline.runs.supervisor import Supervisor

if TYPE_CHECKING:
    from stopline.jobs.state.keeper import StateKeeper

STDIN_PATIENCE = 3.0  # a CI runner may leave stdin open for ever, with nothing to come


class SupervisedJob:
    """Making one, or entering it, raises ValueError for whatever keeps it from starting."""

    def __init__(
        self,
        argv: Sequence[str],
        options: JobOptions,
        prompt: str | None,
        environ: Mapping[str, str],
        console: Console,
    ) -> None:
        if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:  # every exit code would read as 0
            raise ValueError("this process ignores SIGCHLD, so a command's exit code cannot be known")
        self._argv, self._options, self._prompt = argv, options, prompt
        self._environ, self._console = environ, console
        self._fallback_env = dict(fallback_values(pairs, environ) for pairs in options.fallback_env)
        sources = {source for pairs in options.fallback_env for _, source in pairs}
        secrets = [environ[source] for source in sources]
        for command in (argv, options.verify or (), *options.fallback_command):
            secrets += known_secrets.in_arguments(command)
        self.redactor = Redactor.from_environment(environ, secrets)
        for_fallbacks = {name: value for name, value in environ.items() if name != REPORT_TOKEN}
        self._environment = {name: value for name, value in for_fallbacks.items() if name not in sources}
        self.subject = self._own_subject()
        self._fallbacks = fallback_subjects(options, for_fallbacks, console)
        self._opened = AsyncExitStack()
        self._state: StateKeeper | None = None
        self._continuation: Continuation | None = None
        self._supervisor: Supervisor | None = None
        self._cancellation: str | None = None
        self.result: ResultFile | None = None
        self.unwritten: list[str] = []  # what was asked for and is lost
        self.warn: Callable[[str], None] = lambda _: None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as opened:
            if self._options.result:  # first, so that no refusal below leaves an earlier run's record there
                self.result = ResultFile(self._options.result)
            found = self.subject.invocation
            if (folder := self._options.state) and not (found and found.command.runs_no_job):
                from stopline.jobs.state.keeper import StateKeeper

                agents = {
                    name: each.invocation for name, each in [(None, self.subject), *self._fallbacks.items()]
                }
                keeper = StateKeeper(folder, self._options, self._argv, self._prompt, agents, self.redactor)
                self._state = await opened.enter_async_context(keeper)
                self._continuation = await keeper.restore()
            await opened.enter_async_context(self.subject.connection)
            self._opened = opened.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opened.aclose()

    def cancel(self, detail: str) -> None:
        self._cancellation = detail
        if self._supervisor:
            self._supervisor.cancel(detail)

    async def run(self, *sinks: Sink) -> Record:
        record = new_record(Surface.ACTION, self.subject.name, self._known_prompt(), self.redactor)
        if self._continuation:
            record = replace(record, parent=self._continuation.earlier.id)
        if self._state:
            self._state.warn = self.warn
            for warning in self._state.warnings():
                self.warn(warning)
        for program in missing_programs(self._options, self._environment):
            self.warn(program)
        sink = _Sinks([*sinks, *filter(None, [self._state])])
        self._supervisor = Supervisor(
            record, self.subject, self._prompt, self._options.limits, sink, self.redactor, self._plan()
        )
        if self._cancellation:
            self._supervisor.cancel(self._cancellation)
        record = self._with_piped_prompt(await self._supervisor.run())
        if self._state and (problem := await self._state.finish(record)):
            self.unwritten.append(problem)
        elif self._state and self._state.can_go_on:
            self.warn(self._state.how_to_go_on)
        try:
            if self.result:
                self.result.write(record)
        except OSError as error:
            self.unwritten.append(f"could not write the record: {error}")
        return record

    async def print_answer(self) -> None:
        """Raises OSError if it was lost."""
        assert self._supervisor
        last = self._supervisor.agent
        assert isinstance(last, Subject)
        if not last.invocation and (answer := self._supervisor.answer):
            self._console.hold((answer.removesuffix("\n") + "\n").encode(errors="replace"))
        await last.print_output()

    async def report(self, record: Record) -> None:
        if self._options.report_to:
            from stopline.jobs.report import send

            if warning := await send(record, self._options.report_to, self._environ):
                self.warn(warning)

    def _own_subject(self) -> Subject:
        if (url := self._options.opencode) is None:
            if not self._argv:
                raise ValueError("name a command after --, or a server with --opencode URL")
            return command_subject(self._argv, self._options, self._environment, self._console)
        if self._argv:
            raise ValueError("a command cannot be used with --opencode")
        if not (self._prompt or "").strip():
            raise ValueError("--opencode needs a prompt: give --prompt TEXT or --prompt-file FILE")
        return server_subject(url, self._options, self._environment, self._console)

    def _plan(self) -> Plan:
        verify = None
        if self._options.verify:
            from stopline.agents.verify import verifier

            verify = verifier(self._options.verify, self._options.directory, self._environment)
            verify = self.subject.checked_by(verify)
        return Plan(
            fallback_env=self._fallback_env,
            fallback_models=self._options.fallback_model,
            fallback_agents=self._fallbacks,
            verify=verify,
            continuation=self._continuation,
            read_prompt=self._whole_prompt,
        )

    def _known_prompt(self, piped: str | None = None) -> str | None:
        found = self.subject.invocation
        in_arguments = found.line.prompt if found and found.line else None
        return "\n\n".join(filter(None, (in_arguments, self._prompt or piped))) or None

    def _with_piped_prompt(self, record: Record) -> Record:
        """The agent was not kept waiting for stdin, so it is known only now."""
        found, stdin = self.subject.invocation, self._console.input
        if not (found and found.line and stdin):
            return record
        if not (start := found.line.prompt_in(stdin.so_far(), ended=stdin.ended)):
            return record
        return replace(record, prompt=self.redactor.detail(self._known_prompt(start) or ""))

    async def _whole_prompt(self) -> str | None:
        if not (stdin := self._console.input):
            return self._known_prompt()
        with suppress(TimeoutError):
            async with asyncio.timeout(STDIN_PATIENCE):
                await stdin.read_to_the_end()
        return self._known_prompt(b"".join(stdin.so_far()).decode(errors="replace"))


class _Sinks:
    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._sinks = sinks

    def emit(self, event: RunEvent) -> None:
        for sink in self._sinks:
            sink.emit(event)

    async def flush(self) -> None:
        for sink in self._sinks:
            await sink.flush()
