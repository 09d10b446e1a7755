"""Has Node.js load a script of ours before each program that a command starts."""

import os
import shlex
import shutil
from collections.abc import Mapping
from json import dumps
from pathlib import Path

from stopline.agents.spec import Command

# Each script calls this in the agent's own process, so that neither its tools nor its sandbox inherit us.
_LEAVE = """
const fs = require("fs"), path = require("path"), env = process.env;
function leaveTheEnvironment() {
  env.NODE_OPTIONS = (env.NODE_OPTIONS ?? "").replace(option, "").trim();
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
  if (env.PATH) env.PATH = env.PATH.split(":").filter((folder) => folder !== launchers).join(":");
}
"""
_LAUNCHER = """#!/bin/sh
case "$NODE_OPTIONS" in *{option}*) ;; *) export NODE_OPTIONS="$NODE_OPTIONS "{option} ;; esac
exec {program} "$@"
"""
_NODES_PROGRAMS = ("npm", "npx", "corepack")
_LONGEST_FIRST_LINE = 127  # of a script, for Linux before 5.1


def with_preload(
    command: Command,
    folder: Path,
    source: Path,
    values: Mapping[str, object],
    agent: str | None = None,
    *,
    only_launchers: bool = False,
) -> Command:
    """`source` is JavaScript, which gets `values` as constants. `folder` is empty, and lasts for the run.

    A wrapper may give NODE_OPTIONS a value of its own. With the name of the `agent`, launchers for it and
    for `node` come first on PATH, and load the script all the same. `only_launchers` leaves the variable
    alone, since Node.js would not start in a container to which the wrapper passed it.
    """
    variables, script, launchers = command.variables, folder / "preload.cjs", folder / "bin"
    option = f"--require {dumps(str(script), ensure_ascii=False)}"
    constants = {**values, "option": option, "launchers": str(launchers)}
    text = f"const {{ {', '.join(constants)} }} = {dumps(constants)};{_LEAVE}"
    text += f"try {{\n{source.read_text()}}} catch {{}}\n"
    changes = (
        {} if only_launchers else {"NODE_OPTIONS": f"{variables.get('NODE_OPTIONS', '')} {option}".strip()}
    )
    folder.chmod(0o755)  # Node.js fails on a script that it cannot read, as it would under another user
    if agent and (search := variables.get("PATH")):
        launchers.mkdir()
        if (program := _found(agent, search)) and program.resolve().suffix == ".js":
            launcher = _LAUNCHER.format(option=shlex.quote(option), program=shlex.quote(str(program)))
            _write(launchers / agent, launcher)
        if (node := _found("node", search)) and (first_line := _first_line_for(node)):
            text = first_line + text
            (launchers / "node").symlink_to(script)
            _link_neighbours(node, launchers, search)
        changes["PATH"] = f"{launchers}{os.pathsep}{search}"
    _write(script, text)
    return command.with_variables(changes)


def _found(name: str, search: str) -> Path | None:
    found = shutil.which(name, path=search)
    return Path(found) if found and Path(found).is_absolute() else None


def _first_line_for(node: Path) -> str:
    """With it, our script run as `node ARGS` is `node --require SCRIPT ARGS`, with no shell between.

    A version manager's stand-in gets none, since it may look for the real `node` on PATH and find ours.
    """
    line = f"#!{node} --require\n"
    with node.open("rb") as file:
        real = node.resolve().name in ("node", "nodejs") and file.read(2) != b"#!"
    return line if real and len(line.split()) == 2 and len(os.fsencode(line)) <= _LONGEST_FIRST_LINE else ""


def _link_neighbours(node: Path, launchers: Path, search: str) -> None:
    """Scripts find things by `$(dirname "$(which node)")`, such as `npm` and `../lib/node_modules`."""
    for name in _NODES_PROGRAMS:
        if _found(name, search) == node.with_name(name):
            (launchers / name).symlink_to(node.with_name(name))
    for name in ("lib", "include", "share"):
        launchers.with_name(name).symlink_to(node.parent / ".." / name)


def _write(script: Path, text: str) -> None:
    script.write_text(text)
    script.chmod(0o755)
