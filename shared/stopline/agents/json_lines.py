"""JSON as the agents print it: compact, and one object on each line."""

from json import dumps


class Lines:
    """Cuts a stream into lines. One that grows past `limit` loses its middle."""

    def __init__(self, limit: float = float("inf")) -> None:
        self._limit = limit
        self._unfinished = bytearray()

    def add(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes, each with its end."""
        whole, end, rest = chunk.rpartition(b"\n")
        lines = [line + end for line in (self.rest() + whole).split(end)] if end else []
        if len(self._unfinished) < self._limit:
            self._unfinished += rest
        return lines

    def rest(self) -> bytes:
        rest, self._unfinished = bytes(self._unfinished), bytearray()
        return rest


def compact_json(value: object) -> str:
    return dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_json(value: object) -> bytes:
    """A lone surrogate becomes an escape, as in JavaScript."""
    return compact_json(value).encode(errors="backslashreplace")


def as_line(value: object) -> bytes:
    return as_json(value) + b"\n"
