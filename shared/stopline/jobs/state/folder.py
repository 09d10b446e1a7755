"""Our own files in a state folder: where they are, who may read them, and who may write them now."""

import fcntl
import os
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import IO

from stopline.jobs.state.saved import COPY_NAME, DamagedError, SavedState, decode, encode

SUBFOLDER = "stopline-state"
MAX_STATE_BYTES = 64 << 20
_STATE, _DRAFT, _IGNORE = "state.json", "state.draft", ".gitignore"


class StateFolder:
    def __init__(self, given: Path) -> None:
        """Takes the folder for this run alone. Raises OSError, which is BlockingIOError if it is in use."""
        given.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = given.absolute() / SUBFOLDER
        self._lock = os.open(given, os.O_RDONLY | os.O_DIRECTORY)  # the kernel frees it however we end
        try:
            _lock(self._lock)
            if self.path.is_symlink():
                raise OSError(0, f"{SUBFOLDER} in it is a link")
            self.prepare()
            # A CI cache or an artifact may have brought the files back readable by all.
            self.path.chmod(0o700)
            for file in self._own_files():
                if not file.is_symlink():
                    file.chmod(0o600)
        except OSError:
            self.release()
            raise

    def prepare(self) -> None:
        """Also after an agent's `git clean`. The `.gitignore` keeps it from committing its transcript."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.path / _IGNORE).exists():
            with open_private(self.path / _IGNORE, "wb") as file:
                file.write(b"*\n")

    def release(self) -> None:
        os.close(self._lock)

    def has_state(self) -> bool:
        return os.path.lexists(self.path / _STATE)

    def read(self) -> SavedState | None:
        path = self.path / _STATE
        if not self.has_state():
            return None
        if not path.is_file() or path.stat().st_size > MAX_STATE_BYTES:
            raise DamagedError("it is not a file that stopline wrote")
        return decode(path.read_bytes())

    def write(self, state: SavedState) -> None:
        with open_private(self.path / _DRAFT, "wb") as file:
            file.write(encode(state))
            file.flush()
            os.fsync(file.fileno())
        (self.path / _DRAFT).replace(self.path / _STATE)
        self._delete(but={_STATE, _IGNORE, *(copy.file for copy in state.copies)})

    def clear(self) -> None:
        (self.path / _STATE).unlink(missing_ok=True)  # first, so that it never names a missing file
        with suppress(FileNotFoundError):
            self._delete(but=())
        with suppress(OSError):  # it holds something of the user's
            self.path.rmdir()

    def _delete(self, but: Container[str]) -> None:
        for file in self._own_files():
            if file.name not in but:
                file.unlink(missing_ok=True)

    def _own_files(self) -> list[Path]:
        names = (_STATE, _DRAFT, _IGNORE)
        return [
            file for file in self.path.iterdir() if file.name in names or re.fullmatch(COPY_NAME, file.name)
        ]


def open_private(path: Path, mode: str) -> IO[bytes]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o600))


def _lock(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:  # NFS locks no folder, and the state is still worth keeping there
        pass
