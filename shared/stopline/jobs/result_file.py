"""The file that `--result` names."""

import os
from pathlib import Path

import orjson

from stopline.runs.record import Record


class ResultFile:
    def __init__(self, path: Path) -> None:
        """Raises ValueError now, before an agent has spent anything, if the record could not be written."""
        self.path = path
        self._target = Path(os.path.realpath(path))
        self._draft = self._target.with_name(f".stopline-{os.urandom(6).hex()}.tmp")
        try:
            if path.is_dir():
                raise ValueError(f"--result: {path} is a directory")
            self._is_stream = path.exists() and (not path.is_file() or path.is_relative_to("/dev/fd"))
            self._is_stream |= path in (Path("/dev/stdout"), Path("/dev/stderr"))
            if not self._is_stream:
                self._target.parent.mkdir(parents=True, exist_ok=True)
                self._draft.touch()
                self._draft.unlink()
                # If we are killed outright, an earlier run's success must not pass for this one's.
                self._target.unlink(missing_ok=True)
        except OSError as error:
            raise ValueError(f"--result: cannot write {path}: {error.strerror}") from None

    def write(self, record: Record) -> None:
        content = orjson.dumps(record, option=orjson.OPT_INDENT_2 | orjson.OPT_UTC_Z) + b"\n"
        if self._is_stream:
            with self.path.open("ab") as stream:
                stream.write(content)
            return
        try:
            self._target.parent.mkdir(parents=True, exist_ok=True)  # the agent may have cleaned up
            self._draft.write_bytes(content)
            self._draft.replace(self._target)
        finally:
            self._draft.unlink(missing_ok=True)
