"""Where each agent would send its requests, and how to point it at the tap instead.

The tap must never change where a key goes. So an address is routed only if the command names it, or if
it is the default and nothing in sight names another.
"""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import orjson

from stopline.agents.command import Command
from stopline.agents.settings import gemini_settings, read
from stopline.dialects.codex import CodexLine
from stopline.json_values import object_at, text_at
from stopline.urls import bypassing_proxies

Route: TypeAlias = Callable[[str], str]


class Address(NamedTuple):
    variables: tuple[str, ...]  # the official SDK's first, then those that other libraries read
    default: str | None = None


ANTHROPIC = Address(
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), "https://api.anthropic.com"
)
OPENAI = Address(("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"), "https://api.openai.com/v1")
GEMINI = Address(("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"), "https://generativelanguage.googleapis.com")
VERTEX = Address(("GOOGLE_VERTEX_BASE_URL",))
USUAL = (ANTHROPIC, OPENAI, GEMINI, VERTEX)
ADDRESSES = {
    "claude": (Address(ANTHROPIC.variables[:1], ANTHROPIC.default),),
    "codex": (),  # it reads none of them
    "gemini": (Address(GEMINI.variables[:1], GEMINI.default), VERTEX),
    "opencode": (Address(ANTHROPIC.variables[:1], f"{ANTHROPIC.default}/v1"), OPENAI),
}


def routed(agent: str, command: Command, route: Route) -> Command:
    def checked(url: str) -> str:
        try:
            return route(url) if url.lower().startswith(("http://", "https://")) else url
        except ValueError:  # the agent will say what is wrong with its address
            return url

    environment = dict(command.environment)
    for variables, default in ADDRESSES.get(agent, USUAL):
        named = {name: url for name in variables if (url := environment.get(name, "").strip())}
        if not named and default and _default_holds(agent, command, variables):
            named = {variables[0]: default}
        environment.update({name: checked(url) for name, url in named.items()})
    arguments = command.arguments
    if agent == "codex" and "codex" in command.launcher[-1]:
        arguments = _codex_arguments(command, checked)
    return command._replace(environment=bypassing_proxies(environment), arguments=arguments)


def _default_holds(agent: str, command: Command, variables: tuple[str, ...]) -> bool:
    folders = list(_folders(command))
    # A variable that we set would win over the one that the program loads from a file.
    dotenv = "".join(
        read(folder / name) for folder in folders for name in (".env", ".env.local", ".gemini/.env")
    )
    if any(name in dotenv for name in variables):
        return False
    # Gemini CLI 0.72 takes a base URL for a way to log in, and exits 41, unless its settings name another.
    return agent != "gemini" or "selectedType" in "".join(
        gemini_settings(str(folders[0]), command.environment)
    )


def _folders(command: Command) -> Iterator[Path]:
    directory = Path(command.directory or ".").absolute()
    yield directory
    yield from directory.parents
    yield Path(command.environment.get("HOME", directory))


def _codex_arguments(command: Command, route: Route) -> list[str]:
    line = CodexLine(command.arguments)
    if not line.headless(interactive=False) or line.options.has("--oss", "--remote", "--cloud"):
        return command.arguments
    home = Path(command.environment.get("CODEX_HOME") or Path(command.environment.get("HOME", ""), ".codex"))
    files = [Path("/etc/codex/config.toml")]
    if not line.options.has("--ignore-user-config"):
        files.append(home / "config.toml")
    files += [home / f"{profile}.config.toml" for profile in line.options.values("-p", "--profile")]
    layers = [_toml(read(file)) for file in files] + [_override(setting) for setting in line.settings]

    def setting(*path: str) -> str:
        """The last layer that has it wins."""
        for layer in reversed(layers):
            for key in path[:-1]:
                layer = object_at(layer, key)
            if value := text_at(layer, path[-1]):
                return value
        return ""

    provider = setting("model_provider") or "openai"
    if provider != "openai":
        key, url = f"model_providers.{provider}.base_url", setting("model_providers", provider, "base_url")
    else:  # a ChatGPT login goes to another host
        default = OPENAI.default if _codex_uses_a_key(command.environment, home) else None
        key, url = "openai_base_url", setting("openai_base_url") or default or ""
    if not url or "." in provider or setting("profile"):
        return command.arguments
    return line.with_setting(f"{key}={orjson.dumps(route(url)).decode()}")


def _codex_uses_a_key(environment: Mapping[str, str], home: Path) -> bool:
    with suppress(ValueError):
        login = orjson.loads(read(home / "auth.json"))
        if text_at(login, "OPENAI_API_KEY") and not object_at(login, "tokens"):
            return True
    return bool(environment.get("CODEX_API_KEY"))


def _override(setting: str) -> dict[str, Any]:
    """Codex takes a value that is no TOML as a string."""
    key, _, value = setting.partition("=")
    return _toml(setting) or _toml(f"{key}='''{value.strip()}'''")


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}
