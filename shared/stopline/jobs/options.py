"""A job's options. Flags, keyword arguments and `STOPLINE_*` variables are all read through this table."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from stopline.jobs import values
from stopline.runs.limits import Limits

REPORT_TOKEN = "STOPLINE_REPORT_TOKEN"


class FlagGroup(StrEnum):
    FINISHING = "Finishing the job"
    FALLBACKS = "Fallbacks, tried in this order; each may be given more than once"
    LIMITS = "Hard limits"
    OUTPUT = "Output"
    AGENT = "The agent"
    SERVER = "A running OpenCode server, in place of a command"


class Flag(NamedTuple):
    group: FlagGroup
    metavar: str | None  # a switch has none
    parse: Callable[[Any], object]  # takes text or a Python value, and raises ValueError
    help: str

    @property
    def repeated(self) -> bool:
        return self.group is FlagGroup.FALLBACKS


FLAGS = {
    "patience": Flag(
        FlagGroup.FINISHING,
        "TIME",
        values.duration,
        "How long to wait for a failing provider without progress. A value that you give applies from "
        "the first request; 6h sleeps until a plan resets.  [default: 15m, once the model has responded]",
    ),
    "stall": Flag(
        FlagGroup.FINISHING,
        "TIME",
        values.duration,
        "Stop and resume an agent that makes no progress for this long.  [default: 15m; 60m for an agent "
        "that reports only whole messages; none with --inactivity]",
    ),
    "tool_timeout": Flag(
        FlagGroup.FINISHING,
        "TIME",
        values.duration,
        "Stop a tool that takes longer, and resume the agent.  [default: none for a shell command or a "
        "subagent, else 2h]",
    ),
    "verify": Flag(
        FlagGroup.FINISHING,
        "COMMAND",
        values.command_words,
        "Run this after a finished turn. If it fails, resume the agent with its output, up to 3 times.",
    ),
    "state": Flag(
        FlagGroup.FINISHING,
        "DIR",
        values.path,
        "Keep the session in this folder, so that the same command can go on later, on any machine.",
    ),
    "fallback_env": Flag(
        FlagGroup.FALLBACKS,
        "VAR=OTHER_VAR[,...]",
        values.variables,
        "Go on in the same session with VAR set to the value of OTHER_VAR, such as a second key.",
    ),
    "fallback_model": Flag(
        FlagGroup.FALLBACKS, "NAME", values.plain_name, "Go on in the same session on this model."
    ),
    "fallback_command": Flag(
        FlagGroup.FALLBACKS,
        "COMMAND",
        values.command_words,
        "Hand the job to another agent, such as 'codex exec'.",
    ),
    "attempts": Flag(
        FlagGroup.LIMITS,
        "N",
        values.attempts,
        "Give up after this many attempts.  [default: 3 until the model responds; 1 for a text command]",
    ),
    "inactivity": Flag(
        FlagGroup.LIMITS, "TIME", values.duration, "Give up after this long without progress."
    ),
    "deadline": Flag(
        FlagGroup.LIMITS, "TIME", values.duration, "Give up after this long in all, such as 90s or 1h30m."
    ),
    "max_tokens": Flag(
        FlagGroup.LIMITS, "N", values.count, "Give up once input and output tokens add up to more than this."
    ),
    "result": Flag(FlagGroup.OUTPUT, "FILE", values.path, "Write the run's record, as JSON."),
    "report_to": Flag(
        FlagGroup.OUTPUT,
        "URL",
        values.gateway_address,
        "Send the record to a gateway, with the token in STOPLINE_REPORT_TOKEN.",
    ),
    "quiet": Flag(FlagGroup.OUTPUT, None, values.switch, "Print only stopline's own lines on stderr."),
    "agent": Flag(
        FlagGroup.AGENT,
        "NAME",
        values.as_text,
        "The agent behind a wrapper script, such as claude, or 'text' for no known agent. With --opencode: "
        "one of that server's agents.",
    ),
    "directory": Flag(
        FlagGroup.AGENT,
        "PATH",
        values.as_text,
        "Where the agent works.  [default: here; with --opencode, the server's own directory]",
    ),
    "tap": Flag(
        FlagGroup.AGENT,
        None,
        values.switch,
        "Also watch the command's provider traffic, through a local proxy.",
    ),
    "opencode": Flag(FlagGroup.SERVER, "URL", values.as_text, "The server's address."),
    "model": Flag(FlagGroup.SERVER, "PROVIDER/MODEL", values.as_text, "The model.  [default: the server's]"),
    "restart_on_overflow": Flag(
        FlagGroup.SERVER,
        None,
        values.switch,
        "If compaction fails after a context overflow, start once more in a fresh session.",
    ),
}


class JobOptions(NamedTuple):
    """Checked values. Times are in seconds, and `None` leaves an option at its default."""

    patience: float | None = None
    stall: float | None = None
    tool_timeout: float | None = None
    verify: tuple[str, ...] | None = None
    state: Path | None = None
    fallback_env: tuple[tuple[tuple[str, str], ...], ...] = ()
    fallback_model: tuple[str, ...] = ()
    fallback_command: tuple[tuple[str, ...], ...] = ()
    attempts: int | None = None
    inactivity: float | None = None
    deadline: float | None = None
    max_tokens: int | None = None
    result: Path | None = None
    report_to: str | None = None
    quiet: bool = False
    agent: str | None = None
    directory: str | None = None
    tap: bool = False
    opencode: str | None = None
    model: str | None = None
    restart_on_overflow: bool = False

    @property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits._fields if name in self._fields})


def read_options(given: Mapping[str, object], spelled: Callable[[str], str] = str) -> JobOptions:
    """`spelled` gives an option's name as its user wrote it, for an error."""
    checked: dict[str, Any] = {}
    for name, value in given.items():
        if not (flag := FLAGS.get(name)):
            raise TypeError(f"unknown option {name!r}: choose from {', '.join(FLAGS)}")
        try:
            if value is not None and flag.repeated:
                checked[name] = tuple(map(flag.parse, value if isinstance(value, list | tuple) else [value]))
            elif value is not None:
                checked[name] = flag.parse(value)
        except ValueError as error:
            raise ValueError(f"{spelled(name)}: {error}") from None
    return JobOptions(**checked)


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_variable(name: str) -> str:
    return f"STOPLINE_{name.upper()}"


def options_in_environment(environ: Mapping[str, str]) -> JobOptions:
    """An empty variable counts as unset. A fallback's variable holds one on each line."""
    given: dict[str, object] = {}
    for name, flag in FLAGS.items():
        if value := environ.get(as_variable(name), "").strip():
            given[name] = list(filter(str.strip, value.splitlines())) if flag.repeated else value
    return read_options(given, as_variable)
