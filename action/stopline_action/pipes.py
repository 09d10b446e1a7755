"""Where this process's output goes in a GitHub Actions step, as far as Linux's /proc shows it."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import psutil

Pipe: TypeAlias = tuple[int, int]
PIPELINE_PATIENCE = 10.0  # after its input has ended


def pipe_of(file: int | Path) -> Pipe | None:
    try:
        status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISFIFO(status.st_mode) else None


def log_pipes(in_container: bool) -> set[Pipe]:
    """The pipes that lead straight to the job's log."""
    links: list[Path] = []
    with suppress(psutil.Error, OSError):
        lineage = _lineage()
        if in_container:  # the runner is outside, and the step's first process has no parent
            links += (_link(lineage[-1].pid, descriptor) for descriptor in (1, 2))
        for process in lineage:
            if process.name() == "Runner.Worker":
                links += Path(f"/proc/{process.pid}/fd").iterdir()
    return {pipe for link in links if (pipe := pipe_of(link))}


class Pipeline:
    """The programs that read our stdout one after another, as in `stopline … | jq | tee`."""

    def __init__(self) -> None:
        ours = {process.pid for process in _lineage()}
        inputs = {pid: pipe_of(_link(pid, 0)) for pid in psutil.pids() if pid not in ours}
        self._programs: list[int] = []
        self.outputs: dict[Pipe, Path] = {}
        pipes = {pipe_of(1)}
        while readers := [pid for pid, pipe in inputs.items() if pipe and pipe in pipes]:
            self._programs += readers
            self.outputs |= {pipe: link for pid in readers if (pipe := pipe_of(link := _link(pid, 1)))}
            inputs, pipes = {pid: inputs[pid] for pid in inputs if pid not in readers}, {*self.outputs}
        # As in `{ stopline …; date; } | tee`, where it gets more input once we have gone.
        self.outlives_us = any(pipe_of(_link(pid, 1)) == pipe_of(1) for pid in ours - {os.getpid()})

    def finish(self) -> None:
        """End its input, and wait until it has printed all: a filter keeps its last lines until then."""
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        deadline = time.monotonic() + PIPELINE_PATIENCE
        while time.monotonic() < deadline and any(pipe_of(_link(pid, 1)) for pid in self._programs):
            time.sleep(0.005)


def _lineage() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().parents()]


def _link(pid: int, descriptor: int) -> Path:
    return Path(f"/proc/{pid}/fd/{descriptor}")
