"""The log of a GitHub Actions step, where a line that looks like a workflow command is obeyed.

`::stop-commands::` turns that off, for both the `::` and the `##[` form. But the runner reads stdout and
stderr through two pipes and keeps no order between them, so a marker protects only the pipe that it is in.
"""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STDOUT, _STDERR = 1, 2
_PIPELINE_SECONDS = 0.1


class JobLog:
    def __init__(self, in_container: bool) -> None:
        self._in_container = in_container
        self._channel = _STDERR
        self._chosen = False
        self._token = ""

    @contextmanager
    def commands_paused(self) -> Iterator[None]:
        """Whatever is printed inside stays text. A stdout that anyone captures gets nothing of ours."""
        _flush()
        self.choose_channel()
        self._token = os.urandom(16).hex()
        self._write(f"::stop-commands::{self._token}\n")
        try:
            yield
        finally:
            _flush()
            if self._channel == _STDERR and _stdout_is_a_separate_pipe():
                time.sleep(_PIPELINE_SECONDS)  # lets a `| tee` pass on the last of the answer first
            self._write(f"\n::{self._token}::\n")  # the agent may have left its last line open

    @property
    def can_fold(self) -> bool:
        """Groups are written with the live log, which must be in order with the pause."""
        return self._channel == _STDERR or not _stdout_is_a_separate_pipe()

    def start(self, title: str) -> str:
        return self._while_paused(f"::group::{_escape(title)}")

    def end(self) -> str:
        return self._while_paused("::endgroup::")

    def _while_paused(self, command: str) -> str:
        """Only between attempts, when no agent can print into the gap."""
        return f"::{self._token}::\n{command}\n::stop-commands::{self._token}"

    def error(self, title: str, message: str) -> None:
        """Annotate the job."""
        title = _escape(title).replace(":", "%3A").replace(",", "%2C")
        self._write(f"::error title={title}::{_escape(message)}\n")

    def choose_channel(self) -> None:
        if self._chosen or not _stdout_is_a_separate_pipe():
            return
        self._chosen = True
        log_pipes = self._log_pipes()
        if _pipe(_STDOUT) in log_pipes:
            self._channel = _STDOUT
            if _pipe(_STDERR) in log_pipes:
                os.dup2(_STDOUT, _STDERR)

    def _log_pipes(self) -> set[tuple[int, int]]:
        """The pipes that lead straight to the log, as far as Linux's /proc shows them."""
        import psutil

        links: list[Path] = []
        with suppress(psutil.Error, OSError):
            lineage = [psutil.Process(), *psutil.Process().parents()]
            if self._in_container:  # the runner is outside, and the step's first process has no parent
                links += (Path(f"/proc/{lineage[-1].pid}/fd/{fd}") for fd in (_STDOUT, _STDERR))
            for process in lineage:
                if process.name() == "Runner.Worker":
                    links += Path(f"/proc/{process.pid}/fd").iterdir()
        return {pipe for link in links if (pipe := _pipe(link))}

    def _write(self, text: str) -> None:
        with suppress(OSError):  # a closed log must not change how the run ends
            os.write(self._channel, text.encode(errors="replace"))


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _pipe(file: int | Path) -> tuple[int, int] | None:
    """Which pipe the file is, if it is one."""
    try:
        status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISFIFO(status.st_mode) else None


def _stdout_is_a_separate_pipe() -> bool:
    return _pipe(_STDOUT) not in (None, _pipe(_STDERR))


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()
