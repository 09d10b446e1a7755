"""What a job runs: a command, or a prompt on an OpenCode server, and the agents to fall back on."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from stopline.agents.catalog import TEXT
from stopline.agents.command import Invocation, invocation
from stopline.agents.console import Console
from stopline.jobs.options import JobOptions, as_flag
from stopline.runs.observations import WaitEnded, WaitStarted
from stopline.runs.plan import Verify
from stopline.runs.seam import Agent, Exit, Link, Traits, Turn


class Subject:
    """An agent whose clocks rest while it is held up by whoever reads our output."""

    def __init__(self, name: str, agent: Agent, console: Console, found: Invocation | None = None) -> None:
        self.name = name
        self.invocation = found  # none for a server
        self.connection: AbstractAsyncContextManager[object] = nullcontext()
        self.print_output: Callable[[], Awaitable[None]] = console.close
        self.checked_by: Callable[[Verify], Verify] = lambda verify: verify
        self._agent = agent
        self._console = console

    @property
    def traits(self) -> Traits:
        return self._agent.traits

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        def reporter_for(name: str) -> Callable[[bool], None]:
            return lambda waiting: link.observe(WaitStarted(name) if waiting else WaitEnded(name))

        self._console.stdout.on_slow_reader = reporter_for("the reader of stdout")
        self._console.stderr.on_slow_reader = reporter_for("the reader of stderr")
        try:
            return await self._agent.attempt(turn, link)
        finally:
            self._console.stdout.on_slow_reader = self._console.stderr.on_slow_reader = None


def command_subject(
    argv: Sequence[str], options: JobOptions, environment: Mapping[str, str], console: Console
) -> Subject:
    _refuse(options, "model restart_on_overflow", "needs --opencode; a command's own flags go after --")
    if options.directory is not None and not Path(options.directory).is_dir():
        raise ValueError(f"--directory: {options.directory!r} is not a directory")
    found = invocation(argv, options.agent, options.directory, environment, options.tap, console)
    if found.spec.name == TEXT and (options.attempts or 1) == 1 and not options.fallback_command:
        found = found._replace(command=found.command._replace(replays_stdin=False))
    return _built(found, options, changes_model=bool(options.fallback_model))


def server_subject(
    url: str, options: JobOptions, environment: Mapping[str, str], console: Console
) -> Subject:
    from stopline.agents.opencode.server import OpenCodeServer
    from stopline.agents.opencode.server_agent import OpenCodeAgent, check_fallbacks

    _refuse(options, "tap", "cannot be used with --opencode")
    check_fallbacks(options.fallback_env, options.fallback_model)
    password = environment.get("OPENCODE_SERVER_PASSWORD")
    username = environment.get("OPENCODE_SERVER_USERNAME") or "opencode"
    directory = options.directory and str(Path(options.directory).absolute())
    server = OpenCodeServer(url, directory, password, username)
    subject = Subject("opencode", OpenCodeAgent(server, options.model, options.agent), console)
    subject.connection = server
    return subject


def fallback_subjects(
    options: JobOptions, environment: Mapping[str, str], console: Console
) -> dict[str, Subject]:
    """By the names that they have in the record."""
    subjects: dict[str, Subject] = {}
    for number, argv in enumerate(options.fallback_command, 1):
        found = invocation(argv, None, options.directory, environment, options.tap, console)
        if found.command.runs_no_job:
            raise ValueError(f"--fallback-command: {argv[0]} runs no job with these arguments")
        subject = _built(found, options, changes_model=False)
        name = Path(argv[0]).name if subject.name == TEXT else subject.name
        subjects[f"{name} ({number})" if name in subjects else name] = subject
    return subjects


def missing_programs(options: JobOptions, environment: Mapping[str, str]) -> Iterator[str]:
    """Warnings, and no refusal: the run may never need such a program, or its agent may install it."""
    commands = [("--fallback-command", argv) for argv in options.fallback_command]
    for flag, (program, *_) in commands + ([("--verify", options.verify)] if options.verify else []):
        on_path = (Path(folder, program) for folder in os.get_exec_path(environment))
        if not ("/" in program or "=" in program or any(os.access(path, os.X_OK) for path in on_path)):
            yield f"{flag}: {program!r} is not on PATH"


def _built(found: Invocation, options: JobOptions, changes_model: bool) -> Subject:
    try:
        agent = found.build(changes_model=changes_model, counts_tokens=options.max_tokens is not None)
    except ValueError as error:
        raise ValueError(f"{'--fallback-model' if changes_model else '--max-tokens'}: {error}") from None
    subject = Subject(agent.name, agent, found.command.console, found)
    subject.print_output, subject.checked_by = agent.close, agent.checked_by
    return subject


def _refuse(options: JobOptions, names: str, reason: str) -> None:
    if misplaced := next((name for name in names.split() if getattr(options, name)), None):
        raise ValueError(f"{as_flag(misplaced)} {reason}")
