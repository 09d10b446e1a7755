"""Bytes kept for later: a command's input for its next attempt, or its answer until the run ends."""

import os
from collections.abc import Iterator
from typing import IO

CHUNK = 1 << 20


class Spool:
    """All but its last megabyte is in a temporary file, or stays in memory if there is no room for one."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._on_disk = 0
        self._in_memory = bytearray()
        self._disk_is_full = False

    def __len__(self) -> int:
        return self._on_disk + len(self._in_memory)

    def add(self, data: bytes) -> None:
        self._in_memory += data
        if len(self._in_memory) > CHUNK and not self._disk_is_full:
            try:
                self._move_to_disk()
            except OSError:
                self._disk_is_full = True

    def __iter__(self) -> Iterator[bytes]:
        return self.between(0, len(self))

    def between(self, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            size = min(CHUNK, end - start)
            if self._file and start < self._on_disk:
                piece = os.pread(self._file.fileno(), size, start)
            else:
                piece = bytes(self._in_memory[start - self._on_disk : start - self._on_disk + size])
            if not piece:
                return
            start += len(piece)
            yield piece

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _move_to_disk(self) -> None:
        from tempfile import TemporaryFile

        self._file = self._file or TemporaryFile(buffering=0)  # noqa: SIM115 - `close` does it
        written = self._file.write(self._in_memory)
        del self._in_memory[:written]
        self._on_disk += written
