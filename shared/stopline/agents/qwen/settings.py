"""Qwen Code's folders and settings files (checked against 0.24.4)."""

import sys
from collections.abc import Mapping
from pathlib import Path

from stopline.agents.options import Options
from stopline.agents.qwen.command_line import FORMAT
from stopline.agents.settings import home_of, read, setting

SYSTEM = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"


def with_settings(options: Options, directory: str, environment: Mapping[str, str]) -> Options:
    if options.has(*FORMAT, "--bare"):
        return options
    form = setting(settings_files(directory, environment), "output", "format", comments=True)
    return options.plus("--output-format", str(form)) if form in ("json", "stream-json") else options


def settings_files(directory: str | Path, environment: Mapping[str, str]) -> list[str]:
    """Their texts, weakest first."""
    system = Path(environment.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or f"{SYSTEM}/settings.json")
    defaults = environment.get("QWEN_CODE_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json")
    user = qwen_home(directory, environment) / "settings.json"
    return [read(file) for file in (defaults, user, Path(directory, ".qwen/settings.json"), system)]


def qwen_home(directory: str | Path, environment: Mapping[str, str]) -> Path:
    return resolved(environment.get("QWEN_HOME") or "~/.qwen", directory, environment)


def resolved(path: str, directory: str | Path, environment: Mapping[str, str]) -> Path:
    """A path as Qwen reads it from a variable or a setting."""
    first, slash, rest = path.partition("/")
    return Path(directory, home_of(environment) + slash + rest if first == "~" else path)
