"""What an agent's package tells the rest of stopline."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeAlias

from stopline.agents.command_line import CommandLine
from stopline.agents.console import Console
from stopline.agents.dialect import Dialect
from stopline.agents.options import Options
from stopline.agents.session_files import SessionFiles
from stopline.runs.plan import Verify
from stopline.runs.seam import Agent, Turn

Route: TypeAlias = Callable[[str], str]  # from a provider's URL to the tap's


class Command(NamedTuple):
    launcher: list[str]  # up to and with the agent's own name, such as `npx opencode-ai`
    arguments: list[str]
    directory: str | None
    environment: Mapping[str, str]
    tap: bool
    console: Console
    replays_stdin: bool = True  # if not, it gets our stdin itself, and a retry gets only what was not read
    runs_no_job: bool = False  # like `codex login`: it keeps the terminal, and the browser that it starts
    known_agents: "Callable[[], Iterable[AgentSpec]]" = tuple  # any of which a script may run

    @property
    def variables(self) -> Mapping[str, str]:
        """The environment, with each `NAME=value` that stands before the program."""
        return {**self.environment, **dict(word.split("=", 1) for word in self.launcher if "=" in word)}

    def for_turn(self, turn: Turn) -> "Command":
        return self.with_variables(turn.environment)

    def with_variables(self, variables: Mapping[str, str]) -> "Command":
        """A `NAME=value` before the program would win over one of them, so it goes."""
        assignments = tuple(f"{name}=" for name in variables)
        launcher = [word for word in self.launcher if not word.startswith(assignments)]
        return self._replace(launcher=launcher, environment={**self.environment, **variables})


class CommandAgent(Agent, Protocol):
    name: str

    def checked_by(self, verify: Verify) -> Verify:
        """Gives the check to make once an attempt has succeeded. The agent may have made it by then."""

    async def close(self) -> None:
        """Print what the command asked for, from the last attempt. Raises OSError if that was lost."""


class AgentSpec(NamedTuple):
    """Each agent's package exports one, as `SPEC`."""

    name: str
    # Makes the agent for one run. It gets no command line behind a wrapper, whose arguments are its own.
    build: "Callable[[AgentSpec, Command, CommandLine | None], CommandAgent]"
    # Gives the command with its provider traffic sent to the tap.
    route_tap: Callable[[Command, Route], Command]
    # Its option grammar, which of its commands run a job, and the arguments that start or resume one.
    command_line: type[CommandLine] | None = None
    # Reads its output, and prints its answer in the form that was asked for. Only text has none.
    dialect: type[Dialect] | None = None
    # Adds the flags that its settings files stand for, given the directory and the environment.
    # Our own flags would otherwise override those settings unseen.
    with_settings: Callable[[Options, str, Mapping[str, str]], Options] | None = None
    # Where its sessions are kept, so that one can go on on another machine.
    session_files: SessionFiles | None = None
    # Why the tap would harm this command, if it would. It then runs without, and stopline says so.
    why_no_tap: Callable[[Command], str] | None = None
