"""Finding the real programs that tests drive."""

import os
import shutil
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
PATH = os.pathsep.join(
    str(folder)
    for folder in (
        Path(sys.executable).parent,
        *sorted(ROOT.glob("tests/agents/*/node_modules/.bin")),
        *os.get_exec_path(),
        ROOT / ".tools/conda/bin",
        *sorted(Path("/usr/lib/postgresql").glob("*/bin")),
        "/usr/sbin",
    )
)


def program(name):
    """The path of an installed program; the test is skipped without it."""
    return shutil.which(name, path=PATH) or pytest.skip(f"{name} is not installed; .ci/run shows how")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, timeout=60):
    """Poll until `check()` gives something true, and return that."""
    give_up = time.monotonic() + timeout
    while not (found := check()):
        assert time.monotonic() < give_up, f"still false after {timeout} s: {check}"
        time.sleep(0.02)
    return found


def processes_in(folder):
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]
