"""Has Gemini CLI record its responses in a file that we can read (checked against 0.72.0).

Gemini fails its turn if it cannot write that file, so the file must be writable from its sandbox too.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from json import dumps
from pathlib import Path

from stopline.agents.gemini.command_line import RECORD, SUBCOMMANDS, GeminiCommandLine
from stopline.agents.gemini.settings import gemini_home, runs_in_container
from stopline.agents.growing_file import GrowingFile
from stopline.agents.spec import Command
from stopline.agents.tap_routes import in_an_env_file

# Node.js loads this before each program that a wrapper starts, and it does nothing in any but Gemini.
# A wrapper cannot be started again without the flag, so its Gemini must be seen to take it.
PRELOAD = """
const fs = require("fs"), path = require("path");
try {
  const script = fs.realpathSync(process.argv[1]), folder = path.dirname(script);
  if (path.basename(script) === "gemini.js") {
    process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(option, "").trim();
    fs.accessSync(file, fs.constants.W_OK);
    const takesIt = (name) =>
      name.startsWith("gemini") && fs.readFileSync(path.join(folder, name)).includes('"record-responses"');
    const rulesItOut = (word) => subcommands.includes(word) || /^--record-?responses/i.test(word);
    if (!process.argv.some(rulesItOut) && fs.readdirSync(folder).some(takesIt))
      process.argv.splice(2, 0, "--record-responses", file);
  }
} catch {}
"""
# It comes first on the wrapper's PATH, for a wrapper that gives NODE_OPTIONS a value of its own.
LAUNCHER = """#!/bin/sh
case "$NODE_OPTIONS" in *{option}*) ;; *) export NODE_OPTIONS="$NODE_OPTIONS "{option} ;; esac
exec {gemini} "$@"
"""


@contextmanager
def recording(command: Command, *, wrapped: bool) -> Iterator[tuple[Command, GrowingFile | None]]:
    """Gives the command that records, and its file. If nothing can be recorded, it gives the same command."""
    line = GeminiCommandLine([] if wrapped else command.arguments)
    if own := line.options.value(RECORD):
        yield command, GrowingFile(Path(command.directory or ".", own), from_end=True)
        return
    in_container = runs_in_container(line.options, command)
    with ExitStack() as stack:
        if not (file := _new_file(command, in_container)):
            yield command, None
            return
        stack.callback(file.unlink, missing_ok=True)
        if wrapped:
            with suppress(OSError):
                command = _with_preload(command, file, stack)
        else:
            command = command._replace(arguments=line.options.plus(RECORD, str(file)).words())
        yield (_with_mount(command, file) if in_container else command), GrowingFile(file, erases=True)


def _new_file(command: Command, in_container: bool) -> Path | None:
    """Right in /tmp, a container that we did not foresee makes a file of its own, and the job goes on."""
    environment = command.variables
    temporary = environment.get("TMPDIR") or "/tmp"
    if sys.platform == "darwin":  # all its sandbox profiles allow this folder
        folders = [f"{gemini_home(environment)}/.cache", temporary]
    else:  # Docker is sure to see the folder from which Gemini mounts its own settings
        folders = [temporary if in_container else "/tmp", temporary]
    for folder in folders:
        file = Path(folder, f"stopline-gemini-{os.urandom(8).hex()}.jsonl").absolute()
        with suppress(OSError):
            file.parent.mkdir(exist_ok=True)
            file.touch(0o600, exist_ok=False)
            return file
    return None


def _with_mount(command: Command, file: Path) -> Command:
    """Gemini has two variables for this. One that we set would hide the same in a `.env` file."""
    for name, value, separator in (
        ("SANDBOX_MOUNTS", f"{file}:{file}:rw", ","),
        ("SANDBOX_FLAGS", shlex.join(["--volume", f"{file}:{file}"]), " "),
    ):
        if (given := command.variables.get(name)) or not in_an_env_file((name,), command):
            return command.with_variables({name: f"{given}{separator}{value}" if given else value})
    return command


def _with_preload(command: Command, file: Path, stack: ExitStack) -> Command:
    """A wrapper's arguments are not ours to change, so the flag is added inside Gemini's own process."""
    folder = file.with_suffix("")
    folder.mkdir(0o700)
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    folder.chmod(0o755)  # Node.js fails on a script that it cannot read, as it would under another user
    script = folder / "preload.cjs"
    option, variables = f"--require {dumps(str(script), ensure_ascii=False)}", command.variables
    _write(script, f"const [file, option, subcommands] = {dumps([str(file), option, SUBCOMMANDS])};{PRELOAD}")
    changes = {"NODE_OPTIONS": f"{variables.get('NODE_OPTIONS', '')} {option}".strip()}
    gemini = shutil.which("gemini", path=variables.get("PATH", ""))
    if gemini and Path(gemini).is_absolute() and Path(gemini).resolve().name == "gemini.js":
        _write(folder / "gemini", LAUNCHER.format(option=shlex.quote(option), gemini=shlex.quote(gemini)))
        changes["PATH"] = f"{folder}{os.pathsep}{variables['PATH']}"
    return command.with_variables(changes)


def _write(script: Path, text: str) -> None:
    script.touch(0o700, exist_ok=False)
    script.write_text(text)
    script.chmod(0o755)
