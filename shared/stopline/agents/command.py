"""From a user's command to the agent that runs it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from stopline.agents.catalog import TEXT, agent_named, find_agent, spec_of
from stopline.agents.console import Console
from stopline.agents.spec import Command, CommandAgent

_OWN_COMMAND = "a known agent's own command, with no script around it: stopline cannot"


def command_agent(
    argv: Sequence[str],
    *,
    agent: str | None = None,
    directory: str | None = None,
    environment: Mapping[str, str],
    tap: bool = False,
    console: bool,
    text_retried: bool = True,
    changes_model: bool = False,
    counts_tokens: bool = False,
) -> CommandAgent:
    """The agent for one run of a command. `agent` names the one behind a wrapper, or is "text".

    With `console`, our stdin, stdout and stderr are the command's. Without, its stdin is the turn's
    prompt and nothing is printed. Without `text_retried`, a text command gets our stdin itself, not a copy.
    `changes_model` and `counts_tokens` are what the run needs. A command that cannot do it is refused.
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
    name = agent_named(agent) if agent is not None else TEXT
    if agent is None and (found := find_agent(argv)):
        name, at = found
        command = command._replace(launcher=list(argv[:at]), arguments=list(argv[at:]))
        if recognised := _recognised_agent(name, command):
            return recognised
        name, command = TEXT, command._replace(tap=False, runs_no_job=True)
    if changes_model:
        raise ValueError(f"a fallback model needs {_OWN_COMMAND} change the model of {argv[0]!r}")
    if counts_tokens:
        raise ValueError(f"a limit on tokens needs {_OWN_COMMAND} count the tokens of {argv[0]!r}")
    spec = spec_of(name)
    return spec.build(spec, command._replace(replays_stdin=text_retried or name != TEXT), None)


def _recognised_agent(name: str, command: Command) -> CommandAgent | None:
    """`None` if the command runs no job, as with `--version`."""
    spec = spec_of(name)
    line = spec.command_line(command.arguments) if spec.command_line else None
    if not line or not line.headless(command.console.interactive):
        return None
    if spec.with_settings:
        assigned = dict(word.split("=", 1) for word in command.launcher if "=" in word)  # as by `env`
        options = spec.with_settings(
            line.options, command.directory or ".", {**command.environment, **assigned}
        )
        if options is not line.options:
            command = command._replace(arguments=options.words())
            line = type(line)(command.arguments)
    return spec.build(spec, command, line)


def _with_the_users_locale(environment: Mapping[str, str]) -> Mapping[str, str]:
    """In the C locale Python sets LC_CTYPE for itself (PEP 538), which would change `grep` or `wc`."""
    if environment.get("LC_CTYPE") == "C.UTF-8":
        with suppress(OSError), open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            if b"\0LC_CTYPE=" not in b"\0" + file.read():
                return {name: value for name, value in environment.items() if name != "LC_CTYPE"}
    return environment
