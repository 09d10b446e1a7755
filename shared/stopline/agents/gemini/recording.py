"""Has Gemini CLI record its responses in a file that we can read (checked against 0.72.0).

Gemini fails its turn if it cannot write that file, so the file must be writable from its sandbox too.
"""

import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stopline.agents.gemini.command_line import RECORD, SUBCOMMANDS, GeminiCommandLine
from stopline.agents.gemini.settings import gemini_home, runs_in_container
from stopline.agents.growing_file import GrowingFile
from stopline.agents.node_preload import with_preload
from stopline.agents.spec import Command
from stopline.agents.tap_routes import in_an_env_file
from stopline.processes.temporary import temporary_file, temporary_folder

PRELOAD = Path(__file__).with_name("record_responses.js")


@contextmanager
def recording(command: Command, *, wrapped: bool) -> Iterator[tuple[Command, GrowingFile | None]]:
    """Gives the command that records, and its file. If nothing can be recorded, it gives the same command."""
    line = GeminiCommandLine([] if wrapped else command.arguments)
    if own := line.options.value(RECORD):
        yield command, GrowingFile(Path(command.directory or ".", own), from_end=True)
        return
    in_container = runs_in_container(line.options, command)
    with ExitStack() as stack:
        if not (file := _new_file(command, in_container, stack)):
            yield command, None
            return
        if wrapped:  # its arguments are not ours to change, so the flag is added inside Gemini's own process
            with suppress(OSError):
                folder = stack.enter_context(temporary_folder(file.parent))
                values = {"file": str(file), "subcommands": SUBCOMMANDS}
                may_pass_on = "NODE_OPTIONS" in command.variables  # as with `docker run -e NODE_OPTIONS`
                command = with_preload(command, folder, PRELOAD, values, "gemini", only_launchers=may_pass_on)
        else:
            command = command._replace(arguments=line.options.plus(RECORD, str(file)).words())
        yield (_with_mount(command, file) if in_container else command), GrowingFile(file, erases=True)


def _new_file(command: Command, in_container: bool, stack: ExitStack) -> Path | None:
    """Right in /tmp, a container that we did not foresee makes a file of its own, and the job goes on."""
    environment = command.variables
    temporary = environment.get("TMPDIR") or "/tmp"
    if sys.platform == "darwin":  # all its sandbox profiles allow this folder
        folders = [f"{gemini_home(environment)}/.cache", temporary]
    else:  # Docker is sure to see the folder from which Gemini mounts its own settings
        folders = [temporary if in_container else "/tmp", temporary]
    for folder in folders:
        with suppress(OSError):
            Path(folder).mkdir(exist_ok=True)
            return stack.enter_context(temporary_file(folder))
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
