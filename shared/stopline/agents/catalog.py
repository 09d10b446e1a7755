"""The agents that stopline knows, and how a command is found to be one of them."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from stopline.patterns import compiled

if TYPE_CHECKING:
    from stopline.agents.spec import AgentSpec

TEXT = "text"

# The name of each agent's program and of its package here, and its name on npm.
# They stand here and not in its spec so that a command loads no agent but its own.
AGENTS = {
    "claude": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "gemini": "@google/gemini-cli",
    "opencode": "opencode-ai",
    "qwen": "@qwen-code/qwen-code",
}

# Programs that run the command after them, and their own options that take the next word.
_PACKAGE_OPTIONS = ("-p", "--package", "--prefix", "--registry", "-C", "--cwd", "--dir")
_LAUNCHERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("npx", "pnpx", "bunx", "npm", "pnpm", "yarn", "bun"), _PACKAGE_OPTIONS),
    "node": ("-p", "-C"),
    "env": ("-u", "--unset", "-C", "--chdir"),
    "timeout": ("-s", "--signal"),
    "time": ("-f", "--format", "-o", "--output"),
    "stdbuf": ("-i", "-o", "-e"),
    "nice": (),
    "nohup": (),
}
_LAUNCHER_WORD = r"(?s)-.*|\w+=.*|[\d.]+[smhd]?|exec|dlx|x"


def spec_of(name: str) -> "AgentSpec":
    """`name` is one of `AGENTS`, or `TEXT`."""
    spec: AgentSpec = import_module(f"stopline.agents.{name}").SPEC
    return spec


def all_specs() -> "list[AgentSpec]":
    return [spec_of(name) for name in AGENTS]


def agent_named(name: str) -> str:
    """Checks the value of `--agent`."""
    if (known := name.strip().lower()) == TEXT or known in AGENTS:
        return known
    raise ValueError(f"unknown agent {name!r}: choose from {', '.join(AGENTS)} or {TEXT}")


def find_agent(argv: Sequence[str]) -> tuple[str, int] | None:
    """The agent that a command runs, and where that agent's own arguments start."""
    launcher = ""
    for at, word in enumerate(argv):
        if launcher and argv[at - 1] in _LAUNCHERS[launcher]:
            continue
        program = os.path.basename(word)  # noqa: PTH119
        if name := _agent_of(word, program):
            if launcher != "npm" or "--" in argv[:at]:
                return name, at + 1
            # `npm exec` keeps for itself the options that come before a `--`.
            return (name, at + 2) if list(argv[at + 1 : at + 2]) == ["--"] else None
        if program in _LAUNCHERS:
            launcher = program
        elif not at or not compiled(_LAUNCHER_WORD).fullmatch(word):
            return None
    return None


def _agent_of(word: str, program: str) -> str | None:
    if "=" in word.partition("/")[0]:
        return None
    package = word[:1] + word[1:].partition("@")[0]
    names = (name for name, on_npm in AGENTS.items() if package == on_npm or program == name)
    return next(names, None)
