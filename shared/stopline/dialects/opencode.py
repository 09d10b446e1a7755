"""The events and polls of an OpenCode server, for one root session and its descendants."""

from collections.abc import Callable

from stopline import observations as seen
from stopline.dialects.opencode_session import (
    CUT,
    Object,
    SessionTurn,
    object_at,
    objects_in,
    text_at,
)

IsEarlier = Callable[[Object], bool]


def session_of(event: object) -> str:
    """The session that an event is about. Some, such as a plugin's error, are about none."""
    properties = object_at(event, "properties")
    return (
        text_at(properties, "sessionID")
        or text_at(object_at(properties, "part"), "sessionID")
        or text_at(object_at(properties, "info"), "sessionID")
        or text_at(object_at(properties, "info"), "id")
    )


def parent_of(event: object) -> str:
    """The parent of the session that an event announces."""
    if text_at(event, "type") not in ("session.created", "session.updated"):
        return ""
    return text_at(object_at(object_at(event, "properties"), "info"), "parentID")


class OpenCodeDialect:
    """With no `root` given, the first session that stirs and has no known parent is the root."""

    def __init__(self, root: str | None, observe: seen.Observe, is_earlier: IsEarlier | None = None) -> None:
        """`is_earlier` tells the messages and children that a resumed session held before this turn."""
        self._observe = observe
        self.is_earlier: IsEarlier = is_earlier or (lambda _: False)
        self._ended: set[str] = set()
        self.root = root
        self.turn = SessionTurn(observe)
        self.sessions = {root: self.turn} if root else {}
        self.over = False

    @property
    def unexplained(self) -> bool:
        """The root is at rest and the events do not show that its turn is over: a poll will."""
        return not self.over and self.turn.status == "idle" and (self.turn.begun or self.turn.failed)

    def event(self, event: object) -> None:
        name, kind = session_of(event), text_at(event, "type")
        properties = object_at(event, "properties")
        if parent_of(event) in self.sessions:
            self.child(object_at(properties, "info"))
        elif self.root is None and name and kind.startswith(("session.", "message.")):
            self.root = name
            self.sessions[name] = self.turn
            self._observe(seen.SessionKnown(name))
        session = self.sessions.get(name)
        if session is None or self.over:
            return
        match kind:
            case "message.part.delta":
                session.delta(properties)
            case "message.part.updated":
                session.part(object_at(properties, "part"))
            case "message.updated" if not self.is_earlier(object_at(properties, "info")):
                session.message(object_at(properties, "info"))
            case "session.error":
                session.error(object_at(properties, "error"))
            case "session.status":
                self._status(name, object_at(properties, "status"))
            case "session.idle":
                self._status(name, {"type": "idle"})

    def child(self, info: Object) -> None:
        name = text_at(info, "id")
        if name and name not in self.sessions and not self.over:
            self.sessions[name] = SessionTurn(self._observe, name)
            self._observe(seen.DescendantStarted(name, text_at(info, "title")))

    def is_live(self, name: str) -> bool:
        return name not in self._ended

    def snapshot(self, name: str, status: Object, messages: object) -> None:
        """What a poll returned. The status must have been read before the messages."""
        if self.over:
            return
        session = self.sessions[name]
        had_begun = session.begun
        fresh = [m for m in objects_in(messages) if not self.is_earlier(object_at(m, "info"))]
        last_good = max((at for at, message in enumerate(fresh) if _went_well(message)), default=-1)
        for at, message in enumerate(fresh):
            info = object_at(message, "info")
            session.open_message(info)
            for part in objects_in(message.get("parts")):
                session.part({"messageID": info.get("id"), **part})
            session.close_message(info, overtaken=at < last_good)
        session.set_status(status or {"type": "idle"})
        # An idle status read before the turn began says nothing about the messages read after it.
        if session.status == "idle" and (session.conclusive or (had_begun and session.settled)):
            self.end(name)

    def _status(self, name: str, status: Object) -> None:
        session = self.sessions[name]
        session.set_status(status)
        if session.status != "idle":
            if name in self._ended:  # a subagent can be called again
                self._ended.discard(name)
                self._observe(seen.DescendantStarted(name))
        elif session.conclusive or (name != self.root and session.begun):
            self.end(name)

    def end(self, name: str) -> None:
        """Close a session's turn on what is known of it."""
        if name in self._ended:
            return
        self._ended.add(name)
        if name == self.root:
            self.over = True
            self.turn.conclude()
        else:
            self._observe(seen.DescendantEnded(name, failed=not self.sessions[name].succeeded))

    def close(self) -> None:
        """No more is coming, as at the end of a saved capture."""
        if self.root and self.unexplained:
            self.end(self.root)


def _went_well(message: Object) -> bool:
    info = object_at(message, "info")
    return text_at(info, "finish") not in ("", CUT, "error") and not info.get("error")
