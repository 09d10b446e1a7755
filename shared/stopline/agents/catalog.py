"""The agents that stopline knows, and how a command is found to be one of them."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from stopline.patterns import compiled

if TYPE_CHECKING:
    from stopline.dialects.command import CommandLine, Dialect

TEXT = "text"


class Known(NamedTuple):
    package: str  # on npm
    module: str  # in stopline.dialects, with a `LINE` and a `DIALECT`

    @property
    def line(self) -> "type[CommandLine]":
        line: type[CommandLine] = import_module(f"stopline.dialects.{self.module}").LINE
        return line

    @property
    def dialect(self) -> "type[Dialect]":
        dialect: type[Dialect] = import_module(f"stopline.dialects.{self.module}").DIALECT
        return dialect


AGENTS = {
    "claude": Known("@anthropic-ai/claude-code", "claude"),
    "codex": Known("@openai/codex", "codex"),
    "gemini": Known("@google/gemini-cli", "gemini"),
    "opencode": Known("opencode-ai", "opencode_run"),
}

# Programs that run the command after them, and the words of their own that may come between.
_LAUNCHERS = {"npx", "pnpx", "bunx", "npm", "pnpm", "yarn", "bun", "node"}
_LAUNCHERS |= {"env", "timeout", "time", "nice", "nohup", "stdbuf"}
_LAUNCHER_WORD = r"(?s)-.*|\w+=.*|[\d.]+[smhd]?|exec|dlx|x"
_LAUNCHER_VALUED = {"-p", "--package", "--prefix", "--registry", "-u", "--unset", "-C", "-s", "--signal"}


def agent_named(name: str) -> str:
    """Checks the value of `--agent`."""
    if (known := name.strip().lower()) == TEXT or known in AGENTS:
        return known
    raise ValueError(f"unknown agent {name!r}: choose from {', '.join(AGENTS)} or {TEXT}")


def find_agent(argv: Sequence[str]) -> tuple[str, int] | None:
    """The agent that a command runs, and where that agent's own arguments start."""
    npm = False
    for at, word in enumerate(argv):
        if at and argv[at - 1] in _LAUNCHER_VALUED:
            continue
        program = os.path.basename(word)  # noqa: PTH119
        if name := _agent_of(word, program):
            if not npm or "--" in argv[:at]:
                return name, at + 1
            # `npm exec` keeps for itself the options that come before a `--`.
            return (name, at + 2) if list(argv[at + 1 : at + 2]) == ["--"] else None
        if program in _LAUNCHERS:
            npm = program == "npm"
        elif not at or not compiled(_LAUNCHER_WORD).fullmatch(word):
            return None
    return None


def _agent_of(word: str, program: str) -> str | None:
    if "=" in word.partition("/")[0]:
        return None
    package = word[:1] + word[1:].partition("@")[0]
    names = (name for name, known in AGENTS.items() if package == known.package or program == name)
    return next(names, None)
