"""Claude Code's `stream-json`: one JSON object on each line."""

from json import dumps

from stopline.agents.dialect import Event


class Lines:
    def __init__(self) -> None:
        self._unfinished = bytearray()

    def add(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes, each with its end."""
        whole, end, rest = chunk.rpartition(b"\n")
        lines = [line + end for line in (self.rest() + whole).split(end)] if end else []
        self._unfinished += rest
        return lines

    def rest(self) -> bytes:
        rest, self._unfinished = bytes(self._unfinished), bytearray()
        return rest


def as_json(event: Event) -> bytes:
    return dumps(event, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def as_line(event: Event) -> bytes:
    return as_json(event) + b"\n"
