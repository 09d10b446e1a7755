"""The settings files that Gemini CLI obeys, which can choose its output format."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from stopline.agents.options import Options
from stopline.agents.settings import home_of, parse, read, setting

SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"


def with_settings(options: Options, directory: str, environment: Mapping[str, str]) -> Options:
    if options.has("-o", "--output-format"):
        return options
    form = setting(settings_files(directory, environment), "output", "format", comments=True)
    return options.plus("--output-format", str(form)) if form in ("json", "stream-json") else options


def settings_files(directory: str, environment: Mapping[str, str]) -> list[str]:
    """The texts of the files that 0.72 obeys, weakest first."""
    home = f"{environment.get('GEMINI_CLI_HOME') or home_of(environment)}/.gemini"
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
