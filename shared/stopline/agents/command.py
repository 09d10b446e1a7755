"""A command as an agent: one process for each attempt."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from stopline.agents.catalog import AGENTS, TEXT, agent_named, find_agent
from stopline.agents.console import Console
from stopline.agents.settings import spelled_out
from stopline.agents.tapping import tapped
from stopline.dialects.command import OPAQUE, WHOLE_MESSAGES, CommandLine, Dialect, Form
from stopline.dialects.text import TextOutput
from stopline.processes.process import NotStartedError, Process
from stopline.processes.process_tree import kill_leftovers
from stopline.processes.tasks import first_of
from stopline.runs import observations as seen
from stopline.runs.seam import Agent, Exit, Link, Outcome, Stop, Traits, Turn

if TYPE_CHECKING:
    from stopline.agents.output import AgentOutput


class Command(NamedTuple):
    launcher: list[str]  # up to and with the agent's own name, such as `npx opencode-ai`
    arguments: list[str]
    directory: str | None
    environment: Mapping[str, str]
    tap: bool
    console: Console


class CommandAgent(Agent, Protocol):
    name: str

    async def close(self) -> None:
        """Print what the command asked for, from the last attempt. Raises OSError if that was lost."""


def command_agent(
    argv: Sequence[str],
    *,
    agent: str | None = None,
    directory: str | None = None,
    environment: Mapping[str, str],
    tap: bool = False,
    console: bool,
    text_retried: bool = True,
) -> CommandAgent:
    """The agent for one run of a command. `agent` names the one behind a wrapper, or is "text".

    With `console`, our stdin, stdout and stderr are the command's. Without, its stdin is the turn's
    prompt and nothing is printed. Without `text_retried`, a text command gets our stdin itself, not a copy.
    """
    if not argv or not argv[0]:
        raise ValueError("the command is empty")
    if any("\0" in word for word in argv):
        raise ValueError("the command holds a NUL character")
    if (variable := argv[0].partition("="))[1] and variable[0].isidentifier():  # as a shell reads it
        argv = ["env", *argv]
    if console:
        environment = _with_the_users_locale(environment)
    command = Command([argv[0]], list(argv[1:]), directory, environment, tap, Console(console))
    named = agent_named(agent) if agent is not None else None
    if named and named != TEXT:
        return ProcessAgent(named, command)
    if named or not (found := find_agent(argv)):
        return ProcessAgent(TEXT, command, retried=text_retried)
    name, at = found
    command = command._replace(launcher=list(argv[:at]), arguments=list(argv[at:]))
    line = AGENTS[name].line(command.arguments)
    if not line.headless(command.console.interactive):
        return ProcessAgent(TEXT, command._replace(tap=False), aside=True, retried=text_retried)
    if name == "opencode" and not line.options.has("--attach"):
        from stopline.agents.opencode_run import OpenCodeRunAgent, can_attach

        if can_attach(command):
            return OpenCodeRunAgent(command)
    assigned = dict(word.split("=", 1) for word in command.launcher if "=" in word)  # as by `env`
    options = spelled_out(name, line.options, directory or ".", {**environment, **assigned})
    if options is not line.options:
        command = command._replace(arguments=options.words())
        line = type(line)(command.arguments)
    return ProcessAgent(name, command, line)


def _with_the_users_locale(environment: Mapping[str, str]) -> Mapping[str, str]:
    """In the C locale Python sets LC_CTYPE for itself (PEP 538), which would change `grep` or `wc`."""
    if environment.get("LC_CTYPE") == "C.UTF-8":
        with suppress(OSError), open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            if b"\0LC_CTYPE=" not in b"\0" + file.read():
                return {name: value for name, value in environment.items() if name != "LC_CTYPE"}
    return environment


class ProcessAgent:
    """With a `line` the arguments are ours to change; without, the command runs as it was given.

    An `aside`, such as `codex login`, keeps the terminal, and the browser or daemon that it starts.
    """

    def __init__(
        self,
        name: str,
        command: Command,
        line: CommandLine | None = None,
        *,
        aside: bool = False,
        retried: bool = True,
    ) -> None:
        self.name = name
        self._command, self._line, self._aside = command, line, aside
        self._retried = retried
        self._form = line.form if line else Form.EVENTS
        self._output: TextOutput | AgentOutput | None = None
        self._dialect: Dialect | None = None

    @property
    def traits(self) -> Traits:
        """Behind a wrapper, only the output shows what can be seen."""
        if self._line:
            return WHOLE_MESSAGES if self._dialect and self._dialect.hides_progress else self._line.traits
        return self._output.traits if self._output else OPAQUE

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        if turn.adopt:
            return await clear_away(turn.run)
        await link.commit(turn.run)
        try:
            async with tapped(self.name, self._command, link.observe) as tap:
                left = await self._run(turn, link, tap.command)
        except NotStartedError as error:
            return error.exit
        return left._replace(detail=tap.remark)

    async def close(self) -> None:
        await self._command.console.close()

    async def _run(self, turn: Turn, link: Link, command: Command) -> Exit:
        console = command.console
        on_terminal = self._aside and console.interactive

        async def stdout(chunk: bytes) -> None:
            output.stdout(chunk)
            if self._form is Form.EVENTS:
                await console.stdout.write(chunk)
                # An agent's work outlives the reader of its events, but `yes | head` must end.
                if self.name == TEXT and isinstance(console.stdout.error, BrokenPipeError):
                    raise BrokenPipeError

        async def stderr(chunk: bytes) -> None:
            output.stderr(chunk)
            await console.stderr.write(chunk)

        process = Process(
            [*command.launcher, *self._arguments(turn, command)],
            run=turn.run,
            environment=command.environment,
            directory=command.directory,
            stdin=None if turn.resume else console.stdin(turn, replayed=self._retried),
            stdout=None if on_terminal else stdout,
            stderr=None if on_terminal else stderr,
            terminal=console.terminal,
            spare=self._aside,
            pass_descriptors=console.attached,
        )
        console.drop_held()
        if self._line and self._form is Form.EVENTS:
            await console.stdout.end_line()
        async with process:
            # Loaded while the command starts up. Nothing is read from it before the first `await`.
            self._output = output = self._new_output(link)
            stopped = await _until_ended(process, link)
        left = process.exit()
        output.end(None if stopped else left.code, stopped=stopped)
        if not stopped and self._dialect:
            await console.stderr.write(self._dialect.withheld.encode(errors="replace"))
        return left

    def _arguments(self, turn: Turn, command: Command) -> list[str]:
        if not self._line:
            return command.arguments
        line = type(self._line)(command.arguments)  # the tap may have changed them
        return line.resumed(turn.resume, turn.prompt or "") if turn.resume else line.fresh(turn.number > 1)

    def _new_output(self, link: Link) -> "TextOutput | AgentOutput":
        if self.name == TEXT:
            return TextOutput(link.observe)
        from stopline.agents.output import AgentOutput

        resumable = self._line is not None and self._line.resumable

        def observe(observation: seen.Observation) -> None:
            if resumable or not isinstance(observation, seen.SessionKnown):
                link.observe(observation)

        self._dialect = dialect = AGENTS[self.name].dialect(observe, self._command.console, self._form)
        dialect.command_line = self._line
        return AgentOutput(dialect, asked=self._line is not None and self._line.on_events)


async def clear_away(run: str) -> Exit:
    """A command cannot be adopted, so what a dead gateway left of it is ended."""
    await kill_leftovers(run)
    return Exit(Outcome.LOST, detail="the gateway that ran this agent went away")


async def _until_ended(process: Process, link: Link) -> bool:
    """Says whether it was an order that ended the wait."""
    stopped = False

    async def stop_order() -> None:
        nonlocal stopped
        while not stopped:
            stopped = isinstance(await link.order(), Stop)

    await first_of(process.wait(), stop_order())
    return stopped
