"""The settings files that Gemini CLI obeys, which can choose its output format."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from stopline.agents.options import Options
from stopline.agents.settings import home_of, parse, read, setting
from stopline.agents.spec import Command

SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"


def with_settings(options: Options, directory: str, environment: Mapping[str, str]) -> Options:
    if options.has("-o", "--output-format"):
        return options
    form = setting(settings_files(directory, environment), "output", "format", comments=True)
    return options.plus("--output-format", str(form)) if form in ("json", "stream-json") else options


def gemini_home(environment: Mapping[str, str]) -> str:
    """The folder that holds `.gemini`."""
    return environment.get("GEMINI_CLI_HOME") or home_of(environment)


def runs_in_container(options: Options, command: Command) -> bool:
    """Whether Gemini starts itself again inside one. Its sandbox on macOS is no container."""
    environment = command.variables
    if sys.platform == "darwin" or environment.get("SANDBOX"):  # with SANDBOX, it is in one already
        return False
    if said := environment.get("GEMINI_SANDBOX", "").strip().lower():
        return said not in ("0", "false")
    if options.without("-s", "--sandbox") != options:
        return options.has("-s", "--sandbox")
    chosen = setting(_layers(command), "tools", "sandbox", comments=True)
    return bool(chosen.get("enabled") if isinstance(chosen, dict) else chosen not in (None, False, "false"))


def turn_limit(command: Command) -> int | None:
    limit = setting(_layers(command), "model", "maxSessionTurns", comments=True)
    return limit if isinstance(limit, int) and limit > 0 else None


def has_hook(command: Command, events: tuple[str, ...]) -> bool:
    """Whether a hook may be set for one of these events."""
    extensions = Path(gemini_home(command.variables), ".gemini/extensions")
    links = any(extensions.glob("*/.gemini-extension-install.json"))  # its files may lie elsewhere
    texts = [*_layers(command), *map(read, extensions.glob("*/hooks/hooks.json"))]
    return links or any(event in text for text in texts for event in events)


def _layers(command: Command) -> list[str]:
    return settings_files(command.directory or ".", command.variables)


def settings_files(directory: str, environment: Mapping[str, str]) -> list[str]:
    """The texts of the files that 0.72 obeys, weakest first."""
    home = f"{gemini_home(environment)}/.gemini"
    system = Path(environment.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{SYSTEM}/settings.json")
    defaults = Path(
        environment.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.parent / "system-defaults.json"
    )
    layers = [_read_if_roots(defaults), read(f"{home}/settings.json"), _read_if_roots(system)]
    workspace = read(f"{directory}/.gemini/settings.json")
    if workspace and _is_trusted(directory, environment, home, layers):
        layers.insert(2, workspace)
    return layers


def _is_trusted(directory: str, environment: Mapping[str, str], home: str, layers: list[str]) -> bool:
    """`--skip-trust` plays no part: the settings are loaded before it is read."""
    if (said := environment.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return said == "true"
    if setting(layers, "security", "folderTrust", "enabled", comments=True) is False:
        return True
    listed = read(environment.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or f"{home}/trustedFolders.json")
    rules = parse(listed, comments=True)
    if not isinstance(rules, dict):
        return False
    here = os.path.realpath(directory)
    for folder in sorted(rules, key=len, reverse=True):
        covered = os.path.realpath(Path(folder).parent if rules[folder] == "TRUST_PARENT" else folder)
        if os.path.commonpath([here, covered]) == covered:
            return bool(rules[folder] != "DO_NOT_TRUST")
    return False


def _read_if_roots(file: Path) -> str:
    """Gemini skips a system file that anyone but root could have changed."""
    if not (text := read(file)):
        return ""
    real = file.resolve()
    statuses = (path.stat() for path in (real, *real.parents[:-1]))
    return "" if any(status.st_uid or status.st_mode & 0o022 for status in statuses) else text
