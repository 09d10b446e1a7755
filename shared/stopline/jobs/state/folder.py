"""Our own files in a state folder: where they are, who may read them, and who may write them now."""

import fcntl
import os
import re
import stat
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
        # The kernel frees both locks however we end. The folder's outlasts an agent's `git clean`,
        # but on NFS only a file's lock reaches other machines.
        self._lock = os.open(given, os.O_RDONLY | os.O_DIRECTORY)
        self._locked_file: IO[bytes] | None = None
        try:
            _lock(self._lock)
            if self.path.is_symlink():
                raise OSError(0, f"{SUBFOLDER} in it is a link")
            self.path.mkdir(mode=0o700, exist_ok=True)
            # A CI cache or an artifact may have brought the files back readable by all.
            self.path.chmod(0o700)
            for file in self._own_files():
                if stat.S_ISREG((status := file.lstat()).st_mode) and status.st_nlink == 1:
                    file.chmod(0o600)
            self.prepare()
        except OSError:
            self.release()
            raise

    def prepare(self) -> None:
        """Also after an agent's `git clean`. The `.gitignore` keeps it from committing its transcript."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        ignore = self.path / _IGNORE
        if self._locked_file and ignore.exists():
            return
        with suppress(FileExistsError), open_private(ignore, "xb") as file:
            file.write(b"*\n")
        if ignore.is_symlink() or not ignore.is_file():
            raise OSError(0, f"{SUBFOLDER}/{_IGNORE} in it is not a file")
        self._unlock_file()
        self._locked_file = open_private(ignore, "r+b")
        _lock(self._locked_file.fileno())

    def release(self) -> None:
        self._unlock_file()
        os.close(self._lock)

    def _unlock_file(self) -> None:
        if self._locked_file:
            self._locked_file.close()
        self._locked_file = None

    def has_state(self) -> bool:
        return os.path.lexists(self.path / _STATE)

    def read(self) -> SavedState | None:
        path, names = self.path / _STATE, {file.name for file in self._own_files()}
        if not self.has_state():
            if names - {_IGNORE} and _DRAFT not in names:  # a fresh start would repeat that session's work
                raise DamagedError(f"it holds a session, but {_STATE} is missing")
            return None
        if not path.is_file() or path.stat().st_size > MAX_STATE_BYTES:
            raise DamagedError("it is not a file that stopline wrote")
        return decode(path.read_bytes())

    def write(self, state: SavedState) -> None:
        """Any copy that it does not name is deleted."""
        with open_new(self.path / _DRAFT) as file:
            file.write(encode(state))
            file.flush()
            os.fsync(file.fileno())
        (self.path / _DRAFT).replace(self.path / _STATE)
        self._delete(but={_STATE, _IGNORE, *(copy.file for copy in state.copies)})

    def clear(self) -> None:
        with suppress(FileNotFoundError):  # beside a draft alone, what a crash leaves does not read as damage
            (self.path / _STATE).replace(self.path / _DRAFT)
        with suppress(FileNotFoundError):
            self._delete(but={_DRAFT})
            self._delete(but=())
        self._unlock_file()  # NFS keeps a deleted file in its folder while it is open
        with suppress(OSError):  # it holds something of the user's
            self.path.rmdir()

    def _delete(self, but: Container[str]) -> None:
        for file in self._own_files():
            if file.name not in but:
                file.unlink(missing_ok=True)

    def _own_files(self) -> list[Path]:
        names = (_STATE, _DRAFT, _IGNORE)
        named = (f for f in self.path.iterdir() if f.name in names or re.fullmatch(COPY_NAME, f.name))
        return [file for file in named if file.is_symlink() or not file.is_dir()]


def open_private(path: Path, mode: str) -> IO[bytes]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o600))


def open_new(path: Path) -> IO[bytes]:
    """What had that name may be a link to something else, or a pipe."""
    path.unlink(missing_ok=True)
    return open_private(path, "x+b")


def _lock(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:  # some file systems have no locks, and the state is still worth keeping there
        pass
