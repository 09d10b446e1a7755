"""The agents' own settings files, where they choose what a command prints.

Our flags would override them unseen, so such a setting is first spelled out as the flag that it stands for.
This runs before the agent starts, so it loads no `pathlib`, and no JSON parser unless a file has the key.
"""

# ruff: noqa: PTH111, PTH113, PTH116, PTH118, PTH120, PTH123

import os
import sys
from collections.abc import Iterable, Mapping

from stopline.dialects.options import Options
from stopline.patterns import compiled

_MAC = "/Library/Application Support"
CLAUDE_SYSTEM = f"{_MAC}/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
GEMINI_SYSTEM = f"{_MAC}/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
STRING_OR_COMMENT = r'("(?:[^"\\]|\\.)*+")|//.*|/\*(?s:.*?)\*/'


def spelled_out(agent: str, options: Options, directory: str, environment: Mapping[str, str]) -> Options:
    if agent == "gemini" and not options.has("-o", "--output-format"):
        form = _setting(gemini_settings(directory, environment), "output", "format", comments=True)
        if form in ("json", "stream-json"):
            return options.plus("--output-format", str(form))
    if agent == "claude" and options.value("--output-format") == "json" and not options.has("--verbose"):
        layers = _claude_settings(options, directory, environment)
        view = _setting(layers, "viewMode")
        if view == "verbose" or (view is None and _setting(layers, "verbose") is True):
            return options.plus("--verbose")
    return options


def gemini_settings(directory: str, environment: Mapping[str, str]) -> list[str]:
    """The files that Gemini CLI 0.72 obeys, weakest first."""
    home = f"{environment.get('GEMINI_CLI_HOME') or _home(environment)}/.gemini"
    system = environment.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{GEMINI_SYSTEM}/settings.json"
    defaults = environment.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or os.path.join(
        os.path.dirname(system), "system-defaults.json"
    )
    layers = [_read_if_roots(defaults), read(f"{home}/settings.json"), _read_if_roots(system)]
    workspace = read(f"{directory}/.gemini/settings.json")
    if workspace and _gemini_trusts(directory, environment, home, layers):
        layers.insert(2, workspace)
    return layers


def read(file: str | os.PathLike[str]) -> str:
    try:
        if not os.path.isfile(file):  # a pipe's content is the agent's to read
            return ""
        with open(file, encoding="utf-8-sig", errors="replace") as opened:
            return opened.read()
    except OSError:
        return ""


def _gemini_trusts(directory: str, environment: Mapping[str, str], home: str, layers: list[str]) -> bool:
    """`--skip-trust` plays no part: the settings are loaded before it is read."""
    if (said := environment.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return said == "true"
    if _setting(layers, "security", "folderTrust", "enabled", comments=True) is False:
        return True
    listed = read(environment.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or f"{home}/trustedFolders.json")
    rules = _parse(listed, comments=True)
    if not isinstance(rules, dict):
        return False
    here = os.path.realpath(directory)
    for folder in sorted(rules, key=len, reverse=True):
        covered = os.path.realpath(os.path.dirname(folder) if rules[folder] == "TRUST_PARENT" else folder)
        if os.path.commonpath([here, covered]) == covered:
            return bool(rules[folder] != "DO_NOT_TRUST")
    return False


def _read_if_roots(file: str) -> str:
    """Gemini skips a system file that anyone but root could have changed."""
    text, path = read(file), os.path.realpath(file)
    while text and path != "/":
        status = os.stat(path)
        if status.st_uid or status.st_mode & 0o022:
            return ""
        path = os.path.dirname(path)
    return text


def _claude_settings(options: Options, directory: str, environment: Mapping[str, str]) -> list[str]:
    """The files that Claude Code 2.1 obeys, weakest first."""
    moved, home = environment.get("CLAUDE_CONFIG_DIR"), _home(environment)
    sources = {
        "user": f"{moved or f'{home}/.claude'}/settings.json",
        "project": f"{directory}/.claude/settings.json",
        "local": f"{directory}/.claude/settings.local.json",
    }
    chosen = "" if options.has("--restricted") else options.value("--setting-sources")
    given = options.value("--settings") or ""
    return [
        read(f"{moved or home}/.claude.json"),
        *(read(file) for name, file in sources.items() if chosen is None or name in chosen),
        given if given.lstrip().startswith("{") else read(os.path.join(directory, given)),
        read(f"{CLAUDE_SYSTEM}/managed-settings.json"),
    ]


def _home(environment: Mapping[str, str]) -> str:
    return environment.get("HOME") or os.path.expanduser("~")


def _setting(layers: Iterable[str], *path: str, comments: bool = False) -> object:
    """The last layer that has it wins."""
    found = None
    for text in layers:
        value = _parse(text, comments=comments) if f'"{path[-1]}"' in text else None
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        found = found if value is None else value
    return found


def _parse(text: str, *, comments: bool) -> object:
    from stopline.json_values import parse_json

    return parse_json(
        (compiled(STRING_OR_COMMENT).sub(r"\1", text) if comments else text).encode(errors="replace")
    )
