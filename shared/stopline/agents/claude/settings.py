"""The settings with which Claude Code keeps no session, or prints an array in place of its JSON object."""

import sys
from collections.abc import Mapping
from pathlib import Path

from stopline.agents.options import Options
from stopline.agents.settings import home_of, read, setting

SYSTEM = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
_TRUE = ("1", "true", "yes", "on")


def with_settings(options: Options, directory: str, environment: Mapping[str, str]) -> Options:
    skips_history = environment.get("CLAUDE_CODE_SKIP_PROMPT_HISTORY", "").strip().lower() in _TRUE
    if skips_history and not options.has("--no-session-persistence"):
        options = options.plus("--no-session-persistence")
    if options.value("--output-format") != "json" or options.has("--verbose"):
        return options
    layers = _layers(options, directory, environment)
    view = setting(layers, "viewMode")
    verbose = view == "verbose" or (view is None and setting(layers, "verbose") is True)
    return options.plus("--verbose") if verbose else options


def _layers(options: Options, directory: str, environment: Mapping[str, str]) -> list[str]:
    """The files that Claude Code 2.1 obeys, weakest first."""
    moved, home = environment.get("CLAUDE_CONFIG_DIR"), home_of(environment)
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
        given if given.lstrip().startswith("{") else read(Path(directory, given)),
        read(f"{SYSTEM}/managed-settings.json"),
    ]
