"""Has Node.js load a script of ours before each program that a command starts."""

import os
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
# It is JavaScript, for `node "$(which gemini)"`, and searches PATH anew, which `nvm use` may have changed.
_LAUNCHER = """
const fs = require("fs"), path = require("path"), folders = (process.env.PATH ?? "").split(":");
const later = folders.includes(launchers) ? folders.slice(folders.lastIndexOf(launchers) + 1) : [];
const isScript = (file) => fs.existsSync(file) && fs.realpathSync(file).endsWith(".js");
process.argv[1] = later.map((folder) => path.resolve(folder, agent)).find(isScript) ?? program;
delete require.cache[require.resolve(preload)]; // it did nothing if it was loaded for this launcher
require(preload);
require("module").runMain();
"""
_VERSION_MANAGERS = ("HOME", "NVM_DIR", "CONDA_PREFIX")  # they keep their versions under these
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
    variables, launchers = command.variables, folder / "bin"
    script = launchers / "preload.cjs"  # beside `node`, for those who follow that link to find its neighbours
    option = f"--require {dumps(str(script), ensure_ascii=False)}"
    text = _constants({**values, "option": option, "launchers": str(launchers)})
    text += f"{_LEAVE}try {{\n{source.read_text()}}} catch {{}}\n"
    changes = (
        {} if only_launchers else {"NODE_OPTIONS": f"{variables.get('NODE_OPTIONS', '')} {option}".strip()}
    )
    launchers.mkdir()
    for parent in (folder, launchers):  # Node.js fails on a script that it cannot read, as under another user
        parent.chmod(0o755)
    _write(script, text)
    if agent and (search := variables.get("PATH")) and os.access(script, os.X_OK):  # not on a `noexec` drive
        if (program := _found(agent, search)) and program.resolve().suffix == ".js":
            _write_launcher(program, script)
        if (node := _found("node", search)) and (first_line := _first_line_for(node, variables)):
            _write(script, first_line + text)
            (launchers / "node").symlink_to(script)
            _link_neighbours(node, launchers, search)
        changes["PATH"] = f"{launchers}{os.pathsep}{search}"
    return command.with_variables(changes)


def _constants(values: Mapping[str, object]) -> str:
    return f"const {{ {', '.join(values)} }} = {dumps(values)};"


def _write_launcher(program: Path, script: Path) -> None:
    """With the program's own first line, it is run by the same Node.js."""
    with program.open(errors="replace") as file:
        first_line = file.readline()
    paths = {"program": program, "preload": script, "launchers": script.parent, "agent": program.name}
    launcher = script.with_name("launcher.cjs")  # a `package.json` above it must not make it an ES module
    _write(launcher, first_line + _constants({name: str(paths[name]) for name in paths}) + _LAUNCHER)
    script.with_name(program.name).symlink_to(launcher)


def _found(name: str, search: str) -> Path | None:
    found = shutil.which(name, path=search)
    return Path(found) if found and Path(found).is_absolute() else None


def _first_line_for(node: Path, variables: Mapping[str, str]) -> str:
    """With it, our script run as `node ARGS` is `node --require SCRIPT ARGS`, with no shell between.

    A version manager's `node` gets none. Its stand-in may look for the real one on PATH and find ours, and
    nvm and conda change versions in the middle of PATH, where ours would hide the change.
    """
    if any(node.is_relative_to(root) for name in _VERSION_MANAGERS if (root := variables.get(name))):
        return ""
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
