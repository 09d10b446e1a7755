"""What `opencode run` prints on stdout, made from its session's parts.

Attached to a server, 1.19.5 exits as soon as its request returns, whether or not it has read the last
events. It then prints half an answer, or none, so its own stdout cannot be used.
"""

from stopline.agents.json_lines import as_line
from stopline.json_values import Object, object_at, text_at

_EVENT_OF_PART = {
    "step-start": "step_start",
    "step-finish": "step_finish",
    "tool": "tool_use",
    "text": "text",
    "reasoning": "reasoning",
}


class RunPrintout:
    """Each method gives the bytes to print, which may be none. Times are epoch milliseconds."""

    def __init__(self, as_events: bool, thinking: bool) -> None:
        self.as_events = as_events
        self._thinking = thinking
        self._printed: set[str] = set()

    def part(self, part: Object, now: int) -> bytes:
        kind, name = text_at(part, "type"), text_at(part, "id")
        if name in self._printed or not self._is_due(kind, part):
            return b""
        self._printed.add(name)
        if self.as_events:
            return _event(_EVENT_OF_PART[kind], now, text_at(part, "sessionID"), part=part)
        if text := text_at(part, "text").strip():
            return plain(f"Thinking: {text}" if kind == "reasoning" else text)
        return b""

    def error(self, error: object, session: str, now: int) -> bytes:
        return _event("error", now, session, error=error) if self.as_events else b""

    def _is_due(self, kind: str, part: Object) -> bool:
        if kind == "tool":
            return text_at(part.get("state"), "status") in ("completed", "error")
        if kind in ("text", "reasoning"):
            return "end" in object_at(part, "time") and (kind == "text" or self._thinking)
        return kind in _EVENT_OF_PART


def plain(text: str) -> bytes:
    return f"{text.strip()}\n".encode(errors="replace")


def _event(kind: str, now: int, session: str, **fields: object) -> bytes:
    return as_line({"type": kind, "timestamp": now, "sessionID": session, **fields})
