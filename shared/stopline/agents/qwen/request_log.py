"""Has Qwen Code log its requests in a folder that we read and empty (checked against 0.24.4).

Its events show neither a failed request nor why a response ended. The log has both, for every provider.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stopline.agents.qwen.command_line import QwenCommandLine
from stopline.agents.qwen.settings import qwen_home, resolved, settings_files
from stopline.agents.settings import setting
from stopline.agents.spec import Command
from stopline.json_values import Object, parse_json
from stopline.processes.process import NotStartedError
from stopline.processes.temporary import temporary_folder

LOGGING, LOGGING_DIR = "--openai-logging", "--openai-logging-dir"


class QwenRequestLog:
    def __init__(self, folder: Path, users_folder: Path | None) -> None:
        """The files go on to `users_folder`, if the user has asked for this log too."""
        self.folder, self._users_folder = folder, users_folder
        self._unfinished: dict[Path, int] = {}  # the size at which each could not be read

    def read(self) -> list[Object]:
        """The entries that have been written since the last call, oldest first."""
        entries = []
        for file in sorted(self.folder.glob("openai-*.json")):
            with suppress(OSError):
                if self._unfinished.get(file) == file.stat().st_size:
                    continue
                if not isinstance(entry := parse_json(text := file.read_bytes()), dict):
                    self._unfinished[file] = len(text)
                    continue
                self._unfinished.pop(file, None)
                self._pass_on(file)
                entries.append(entry)
        return entries

    def _pass_on(self, file: Path) -> None:
        if self._users_folder:
            with suppress(OSError):  # Qwen also goes on when it cannot write there
                self._users_folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, self._users_folder)
        file.unlink()


@contextmanager
def logging_requests(command: Command, *, wrapped: bool) -> Iterator[tuple[Command, QwenRequestLog]]:
    """Gives the command that writes the log, and the log. A wrapper's arguments are not ours to change."""
    directory, variables = command.directory or ".", command.variables
    files = settings_files(directory, variables)
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(temporary_folder())
        except OSError as error:  # without the log, half an answer could pass for a whole one
            raise NotStartedError(f"cannot make a temporary folder for Qwen Code's log: {error}") from error
        stack.callback(_remove_marker, qwen_home(directory, variables), folder)
        log = QwenRequestLog(folder, None if wrapped else _users_folder(command, files))
        yield (command if wrapped else _by_flags(command, folder)), log


def _by_flags(command: Command, folder: Path) -> Command:
    options = QwenCommandLine(command.arguments).options
    options = options.replacing([LOGGING], LOGGING).replacing([LOGGING_DIR], LOGGING_DIR, str(folder))
    return command._replace(arguments=options.words())


def _users_folder(command: Command, files: list[str]) -> Path | None:
    options = QwenCommandLine(command.arguments).options
    if not (options.has(LOGGING) or setting(files, "model", "enableOpenAILogging", comments=True)):
        return None
    named = options.value(LOGGING_DIR) or setting(files, "model", "openAILoggingDir", comments=True)
    return resolved(str(named or "logs/openai"), command.directory or ".", command.variables)


def _remove_marker(home: Path, folder: Path) -> None:
    """Qwen notes in a file for each log folder when it last tidied it. They would pile up, one a run."""
    from hashlib import sha256

    with suppress(OSError):
        (home / f".openai-logs-cleanup-{sha256(os.fsencode(folder)).hexdigest()[:16]}").unlink()
