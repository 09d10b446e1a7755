"""The log of a GitHub Actions step, where a line that looks like a workflow command is obeyed.

`::stop-commands::` turns that off, for both the `::` and the `##[` form. But the runner reads stdout and
stderr through two pipes and keeps no order between them, so a marker protects only the pipe that it is in.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stopline_action.pipes import Pipeline, log_pipes, pipe_of

_STDOUT, _STDERR = 1, 2
_PIPELINE_SECONDS = 0.1


class JobLog:
    def __init__(self, in_container: bool) -> None:
        self._in_container = in_container
        self._channel = _STDERR
        self._chosen = False
        self._pipeline: Pipeline | None = None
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
            self._let_stdout_arrive()
            self._write(f"\n::{self._token}::\n")  # the agent may have left its last line open

    @property
    def can_fold(self) -> bool:
        """Groups are written with the live log, which must be in order with the pause."""
        if self._pipeline:  # it could print an agent's text into the gap that a group's line needs
            return False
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
        """Where stdout reaches the log, directly or through other programs, all of ours goes the same way."""
        if self._chosen or not _stdout_is_a_separate_pipe():
            return
        self._chosen = True
        log = log_pipes(self._in_container)
        if pipe_of(_STDOUT) in log:
            self._channel = _STDOUT
        elif log:
            pipeline = Pipeline()
            for pipe in log & pipeline.outputs.keys():
                with suppress(OSError):
                    self._channel, self._pipeline = os.open(pipeline.outputs[pipe], os.O_WRONLY), pipeline
        if self._channel != _STDERR and pipe_of(_STDERR) in log:
            os.dup2(self._channel, _STDERR)

    def _let_stdout_arrive(self) -> None:
        if self._pipeline and not self._pipeline.outlives_us:
            self._pipeline.finish()
        elif self._channel != _STDOUT and _stdout_is_a_separate_pipe():
            time.sleep(_PIPELINE_SECONDS)  # nothing shows when its reader has passed the last of it on

    def _write(self, text: str) -> None:
        with suppress(OSError):  # a closed log must not change how the run ends
            os.write(self._channel, text.encode(errors="replace"))


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _stdout_is_a_separate_pipe() -> bool:
    return pipe_of(_STDOUT) not in (None, pipe_of(_STDERR))


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()
