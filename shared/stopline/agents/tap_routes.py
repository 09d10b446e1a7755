"""Pointing an agent at the tap by the variables that hold its providers' addresses.

The tap must never change where a key goes. So an address is routed only if the command names it, or if
it is the default and nothing in sight names another.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stopline.agents.settings import read
from stopline.agents.spec import Command, Route

_ENV_FILES = (".env", ".env.local", ".gemini/.env", ".qwen/.env")


class Address(NamedTuple):
    variables: tuple[str, ...]  # the official SDK's first, then those that other libraries read
    default: str | None = None


ANTHROPIC = Address(
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), "https://api.anthropic.com"
)
OPENAI = Address(("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"), "https://api.openai.com/v1")
GEMINI = Address(("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"), "https://generativelanguage.googleapis.com")
VERTEX = Address(("GOOGLE_VERTEX_BASE_URL",))


def route_variables(addresses: Iterable[Address], command: Command, route: Route) -> Command:
    environment = dict(command.environment)
    for variables, default in addresses:
        named = {name: url for name in variables if (url := environment.get(name, "").strip())}
        assigned = any(
            word.partition("=")[0] in variables for word in (*command.launcher, *command.arguments)
        )
        if not named and default and not assigned and not in_an_env_file(variables, command):
            named = {variables[0]: default}
        environment.update({name: route(url) for name, url in named.items()})
    return command._replace(environment=environment)


def in_an_env_file(variables: tuple[str, ...], command: Command) -> bool:
    """A variable that we set would win over the one that the program loads from such a file."""
    directory = Path(command.directory or ".").absolute()
    folders = (directory, *directory.parents, Path(command.environment.get("HOME", directory)))
    texts = "".join(read(folder / name) for folder in folders for name in _ENV_FILES)
    return any(name in texts for name in variables)
