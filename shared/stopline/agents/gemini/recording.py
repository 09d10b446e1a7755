"""Has Gemini CLI record its responses in a file that we can read (checked against 0.72.0).

Gemini fails its turn if it cannot write that file, so the file must be writable from its sandbox too.
"""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stopline.agents.gemini.command_line import RECORD, SUBCOMMANDS, GeminiCommandLine
from stopline.agents.gemini.settings import gemini_home, is_sandboxed
from stopline.agents.growing_file import GrowingFile
from stopline.agents.spec import Command
from stopline.agents.tap_routes import in_an_env_file

# First on a wrapper's PATH. The tools that Gemini runs get the PATH without it.
STAND_IN = """#!/bin/sh
case ":$PATH:" in *:{folder}:*) PATH="${{PATH%%{folder}:*}}${{PATH#*{folder}:}}" ;; esac
real=$(command -v gemini)
case $real in {folder}/*) real={real} ;; esac
[ "$real" = {real} ] || exec "$real" "$@"
for word do
  case $word in {others}) exec "$real" "$@" ;; esac
done
exec "$real" {flag} {file} "$@"
"""


@contextmanager
def recording(command: Command, *, wrapped: bool) -> Iterator[tuple[Command, GrowingFile | None]]:
    """Gives the command that records, and its file. If nothing can be recorded, it gives the same command."""
    line = GeminiCommandLine([] if wrapped else command.arguments)
    if own := line.options.value(RECORD):
        path = Path(command.directory or ".", own)
        yield command, GrowingFile(path, path.stat().st_size if path.is_file() else 0)
        return
    in_container = sys.platform != "darwin" and is_sandboxed(line.options, command)
    with ExitStack() as stack:
        if not (file := _new_file(command, in_container)):
            yield command, None
            return
        stack.callback(file.unlink, missing_ok=True)
        if wrapped:
            with suppress(OSError):
                command = _with_stand_in(command, file, stack)
        else:
            command = command._replace(arguments=line.options.plus(RECORD, str(file)).words())
        yield (_with_mount(command, file) if in_container else command), GrowingFile(file)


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


def _with_stand_in(command: Command, file: Path, stack: ExitStack) -> Command:
    """A wrapper's arguments are not ours to change, but the `gemini` that it finds is."""
    from shutil import rmtree, which

    path = command.variables.get("PATH", os.defpath)
    real = which("gemini", path=path)
    if not real or not _can_record(Path(real)):
        return command
    folder = file.with_suffix("")
    folder.mkdir(0o700)
    stack.callback(rmtree, folder, ignore_errors=True)
    script = STAND_IN.format(
        folder=shlex.quote(str(folder)),
        real=shlex.quote(real),
        others="|".join((*SUBCOMMANDS, "--record-responses*", "--recordResponses*")),
        flag=RECORD,
        file=shlex.quote(str(file)),
    )
    (folder / "gemini").write_text(script)
    (folder / "gemini").chmod(0o700)
    return command.with_variables({"PATH": f"{folder}{os.pathsep}{path}"})


def _can_record(program: Path) -> bool:
    """A wrapper cannot be started again without the flag, so its Gemini must be known to take it."""
    return any(
        b'"record-responses"' in part.read_bytes() for part in program.resolve().parent.glob("gemini*.js")
    )
