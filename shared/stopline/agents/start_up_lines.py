"""What an agent prints on stderr as it starts, such as its warnings, is shown once for a whole run."""

MAX_REMEMBERED = 4096  # bytes from the start of each attempt


class StartUpLines:
    def __init__(self) -> None:
        self._known: set[bytes] = set()
        self._start = b""
        self._held: bytes | None = None  # the start of what may be a known line; `None` after a new one

    def begin_attempt(self) -> None:
        self._known.update(line + b"\n" for line in self._start.split(b"\n")[:-1])
        self._start, self._held = b"", b""

    def without_repeats(self, chunk: bytes) -> bytes:
        """Leaves out an attempt's first lines, for as long as an earlier attempt printed them too."""
        self._start += chunk[: MAX_REMEMBERED - len(self._start)]
        if self._held is None:
            return chunk
        rest = self._held + chunk
        while (end := rest.find(b"\n") + 1) and rest[:end] in self._known:
            rest = rest[end:]
        self._held = rest if not rest or any(line.startswith(rest) for line in self._known) else None
        return rest if self._held is None else b""
