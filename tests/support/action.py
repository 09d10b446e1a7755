"""The real `stopline` command, as a subprocess."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import PATH, program


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str
    record: dict | None


class Action:
    """`stopline run ARGUMENTS`, started at once; `.finish()` waits for it."""

    def __init__(self, *arguments, env=None, cwd=None, stdin=""):
        self._folder = tempfile.TemporaryDirectory()
        self._result = Path(self._folder.name, "result.json")
        self._stdin = stdin
        self.process = subprocess.Popen(
            [program("stopline"), "run", "--result", self._result, *arguments],
            env={"PATH": PATH, **(env or {})},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, timeout=200):
        with self._folder:
            try:
                stdout, stderr = self.process.communicate(self._stdin, timeout)
            finally:
                self.process.terminate()
            record = json.loads(self._result.read_text()) if self._result.exists() else None
        return Finished(self.process.returncode, stdout, stderr, record)


def run(*arguments, **options):
    return Action(*arguments, **options).finish()
