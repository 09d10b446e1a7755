"""From a user's command to the agent that runs it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from stopline.agents.catalog import TEXT, agent_named, all_specs, find_agent, spec_of
from stopline.agents.command_line import CommandLine
from stopline.agents.console import Console
from stopline.agents.spec import AgentSpec, Command, CommandAgent

_OWN_COMMAND = "a known agent's own command, with no script around it: stopline cannot"


class Invocation(NamedTuple):
    """A command, and the agent that it was found to run."""

    spec: AgentSpec
    command: Command
    line: CommandLine | None  # none where the arguments are not the agent's own

    def build(self, *, changes_model: bool = False, counts_tokens: bool = False) -> CommandAgent:
        """The arguments are what the run needs. A command that cannot do it is refused."""
        agent, program = self.spec.build(self.spec, self.command, self.line), self.command.launcher[0]
        if self.command.runs_no_job:
            return agent
        if changes_model and not self.line:
            raise ValueError(f"a fallback model needs {_OWN_COMMAND} change the model of {program!r}")
        if counts_tokens and not (self.line and agent.traits.shows_tools):
            raise ValueError(f"a limit on tokens needs {_OWN_COMMAND} count the tokens of {program!r}")
        if counts_tokens and self.line and not self.line.shows_tokens:
            raise ValueError(
                f"a limit on tokens cannot hold: with these options {program!r} keeps no session file"
            )
        return agent


def invocation(
    argv: Sequence[str],
    agent: str | None,
    directory: str | None,
    environment: Mapping[str, str],
    tap: bool,
    console: Console,
) -> Invocation:
    """`agent` names the one behind a wrapper, or is "text"."""
    if not argv or not argv[0]:
        raise ValueError("the command is empty")
    if any("\0" in word for word in argv):
        raise ValueError("the command holds a NUL character")
    argv = with_env_for_variables(argv)
    if console.attached:
        environment = _with_the_users_locale(environment)
    command = Command([argv[0]], list(argv[1:]), directory, environment, tap, console, known_agents=all_specs)
    name = agent_named(agent) if agent is not None else TEXT
    if agent is None and (found := find_agent(argv)):
        name, at = found
        command = command._replace(launcher=list(argv[:at]), arguments=list(argv[at:]))
        if recognised := _recognised_agent(name, command):
            return recognised
        name, command = TEXT, command._replace(tap=False, runs_no_job=True)
    return Invocation(spec_of(name), command, None)


def with_env_for_variables(argv: Sequence[str]) -> Sequence[str]:
    """A shell reads `NAME=value` before a program as a variable, and so does `env`."""
    name, equals, _ = argv[0].partition("=")
    return ["env", *argv] if equals and name.isidentifier() else argv


def _recognised_agent(name: str, command: Command) -> Invocation | None:
    """`None` if the command runs no job, as with `--version`."""
    spec = spec_of(name)
    line = spec.command_line(command.arguments) if spec.command_line else None
    if not line or not line.headless(command.console.interactive):
        return None
    if spec.with_settings:
        options = spec.with_settings(line.options, command.directory or ".", command.variables)
        if options is not line.options:
            command = command._replace(arguments=options.words())
            line = type(line)(command.arguments)
    return Invocation(spec, command, line)


def _with_the_users_locale(environment: Mapping[str, str]) -> Mapping[str, str]:
    """In the C locale Python sets LC_CTYPE for itself (PEP 538), which would change `grep` or `wc`."""
    if environment.get("LC_CTYPE") == "C.UTF-8":
        with suppress(OSError), open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            if b"\0LC_CTYPE=" not in b"\0" + file.read():
                return {name: value for name, value in environment.items() if name != "LC_CTYPE"}
    return environment
