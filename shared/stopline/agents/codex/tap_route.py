"""Pointing Codex at the tap. It reads no variable for an address, so its config must be followed."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from stopline.agents.codex.command_line import CodexCommandLine
from stopline.agents.codex.sessions import codex_home
from stopline.agents.settings import last_value, read
from stopline.agents.spec import Command, Route
from stopline.agents.tap_routes import OPENAI
from stopline.json_values import object_at, text_at


def route_tap(command: Command, route: Route) -> Command:
    if "codex" not in command.launcher[-1]:  # a wrapper's arguments are not ours to change
        return command
    return command._replace(arguments=_routed_arguments(command, route))


def _routed_arguments(command: Command, route: Route) -> list[str]:
    line = CodexCommandLine(command.arguments)
    if not line.headless(interactive=False) or line.options.has("--oss", "--remote", "--cloud"):
        return command.arguments
    home = codex_home(command.variables, command.directory or ".")
    files = [Path("/etc/codex/config.toml")]
    if not line.options.has("--ignore-user-config"):
        files.append(home / "config.toml")
    files += [home / f"{profile}.config.toml" for profile in line.options.values("-p", "--profile")]
    layers = [_toml(read(file)) for file in files] + [_override(setting) for setting in line.settings]

    def setting(*path: str) -> str:
        return value if isinstance(value := last_value(layers, *path), str) else ""

    provider = setting("model_provider") or "openai"
    if provider != "openai":
        key, url = f"model_providers.{provider}.base_url", setting("model_providers", provider, "base_url")
    else:  # a ChatGPT login goes to another host
        default = OPENAI.default if _uses_a_key(command.environment, home) else None
        key, url = "openai_base_url", setting("openai_base_url") or default or ""
    if not url or "." in provider or setting("profile"):
        return command.arguments
    return line.with_setting(f"{key}={orjson.dumps(route(url)).decode()}")


def _uses_a_key(environment: Mapping[str, str], home: Path) -> bool:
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
    import tomllib  # only the tap needs it

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}
