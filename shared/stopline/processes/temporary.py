"""Private temporary files and folders that do not outlast their run, however it ends.

If we are killed, the guard removes them. If it is killed with us, the next stopline does: each of them is
locked while it is in use, so one that nobody has locked was left behind.
"""

import fcntl
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from stopline.processes.guard import GUARD

# A lock on a network drive may not reach another machine, so each machine has names of its own.
PREFIX = f"stopline-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"


@contextmanager
def temporary_file(parent: str | Path) -> Iterator[Path]:
    with _temporary(Path(parent), folder=False) as file:
        yield file


@contextmanager
def temporary_folder(parent: str | Path | None = None) -> Iterator[Path]:
    from tempfile import gettempdir

    with _temporary(Path(parent or gettempdir()), folder=True) as folder:
        yield folder


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _temporary(parent: Path, *, folder: bool) -> Iterator[Path]:
    path = parent.absolute() / f"{PREFIX}{os.urandom(8).hex()}"
    _remove_leftovers(path.parent)
    draft = path.with_name(f".{path.name}")  # until it is locked, it must not look like a leftover
    with ExitStack() as stack:
        GUARD.protect_path(path)
        stack.callback(GUARD.release_path, path)
        stack.callback(remove, draft)
        if folder:
            draft.mkdir(0o700)
        else:
            draft.touch(0o600, exist_ok=False)
        stack.callback(os.close, descriptor := os.open(draft, os.O_RDONLY))
        with suppress(OSError):  # where there are no locks, nobody can take it for a leftover either
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        stack.callback(remove, path)
        yield draft.rename(path)


@cache  # once for each process
def _remove_leftovers(parent: Path) -> None:
    for path in parent.glob(PREFIX + "[0-9a-f]" * 16):
        with suppress(OSError), ExitStack() as stack:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            if os.fstat(descriptor).st_uid == os.geteuid():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(path)
