"""The events and polls of an OpenCode server, for one root session and its descendants."""

from collections.abc import Callable, Iterable

from stopline.agents.opencode.parts import SUBAGENT_TOOL
from stopline.agents.opencode.session import CUT, SessionTurn
from stopline.json_values import Object, number_at, object_at, text_at
from stopline.runs import observations as seen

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


def subagent_of(part: Object) -> Object:
    """The session that a tool call has started or called again, as `/children` would list it."""
    state = object_at(part, "state") if part.get("tool") == SUBAGENT_TOOL else {}
    return {"id": text_at(state.get("metadata"), "sessionId"), "title": state.get("title")}


def model_of(prompt: Object) -> str | None:
    model = object_at(prompt, "model")
    return f"{text_at(model, 'providerID')}/{text_at(model, 'modelID')}" if model else None


class OpenCodeDialect:
    """With no `root` given, the first session that stirs and has no known parent is the root."""

    def __init__(self, root: str | None, observe: seen.Observe, is_earlier: IsEarlier | None = None) -> None:
        """`is_earlier` tells the messages and children that a resumed session held before this turn."""
        self._observe = observe
        self._is_earlier: IsEarlier = is_earlier or (lambda _: False)
        self._prompt: Object = {}  # the turn's first message
        self._session_told = root is not None
        self._ended: set[str] = set()
        self.root = root
        self.turn = SessionTurn(observe)
        self.sessions = {root: self.turn} if root else {}
        self.over = False
        self.resumed = False  # an earlier turn's events may still be on their way
        self.has_files = False  # one that cannot be read is an error before the turn, which still runs
        self.revision = 0  # counts statuses and gaps, to tell a poll that either has overtaken
        self._told: dict[str, tuple[int, str]] = {}  # each session's last status event
        self._gap = 0  # the revision at a gap in the events that no poll has yet filled

    @property
    def told_busy(self) -> bool:
        """The last that events said of the root is that it was at work."""
        return self._told.get(self.root or "", (0, "idle"))[1] != "idle"

    @property
    def model(self) -> str | None:
        """The PROVIDER/MODEL that the turn was given."""
        return model_of(self._prompt)

    def note_start(self, infos: Iterable[Object]) -> None:
        """Takes messages of the root. After a gap in the events, the first may come last."""
        prompts = [info for info in infos if info.get("role") == "user" and not self._is_earlier(info)]
        self._prompt = min(filter(None, [self._prompt, *prompts]), key=_created, default={})

    def is_earlier(self, info: Object) -> bool:
        """A subagent that is called again holds the messages of earlier turns too."""
        if self._is_earlier(info):
            return True
        return info.get("sessionID") != self.root and 0 < _created(info) < _created(self._prompt)

    def missed_events(self) -> None:
        self._gap = self.revision = self.revision + 1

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
        session = self.sessions.get(name)
        if session is None or self.over:
            return
        match kind:
            case "message.part.delta":
                session.delta(properties)
            case "message.part.updated":
                session.part(part := object_at(properties, "part"))
                if text_at(part, "messageID") in session.messages:
                    self.child(subagent_of(part))
            case "message.updated" if not self.is_earlier(object_at(properties, "info")):
                if name == self.root:
                    self.note_start([object_at(properties, "info")])
                session.message(object_at(properties, "info"))
            case _ if self.resumed and not self.turn.prompted:
                pass
            case "session.error" if self.has_files and not self.turn.begun:
                self._observe(seen.FailureReported(object_at(properties, "error")))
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

    def own(self, messages: list[Object]) -> list[Object]:
        return [message for message in messages if not self.is_earlier(object_at(message, "info"))]

    def snapshot(self, name: str, status: Object, messages: list[Object], revision: int) -> None:
        """What a poll that began at `revision` returned. It must have read the status before the messages."""
        if self.over:
            return
        session = self.sessions[name]
        had_begun = session.begun
        current = self._told.get(name, (0, ""))[0] <= revision
        if current and status.get("type") == "retry":
            session.abandon_tools()
        messages = self.own(messages)
        last_good = max((at for at, message in enumerate(messages) if _went_well(message)), default=-1)
        for at, message in enumerate(messages):
            session.polled(message, overtaken=at < last_good)
        if name == self.root and self._gap <= revision:
            self._gap = 0
        if not current:
            return
        self._set_status(name, status or {"type": "idle"})
        # An idle status read before the turn began says nothing about the messages read after it.
        early = session.failed or (name != self.root and session.conclusive)
        if session.status == "idle" and (early or (had_begun and (session.settled or session.conclusive))):
            self.end(name)

    def _status(self, name: str, status: Object) -> None:
        session = self.sessions[name]
        if status.get("type") == "retry":
            session.abandon_tools()
        self._set_status(name, status)
        self.revision += 1
        self._told[name] = (self.revision, session.status)
        if session.status != "idle":
            return
        if (session.conclusive and not self._gap) if name == self.root else (session.begun or session.failed):
            self.end(name)

    def _set_status(self, name: str, status: Object) -> None:
        if name in self._ended and text_at(status, "type") not in ("", "idle"):
            self._ended.discard(name)  # a subagent can be called again
            self._observe(seen.DescendantStarted(name))
        self.sessions[name].set_status(status)
        if self.root and self.turn.begun and not self._session_told:
            self._session_told = True  # only now does it hold the prompt, so that a resume could do the job
            self._observe(seen.SessionKnown(self.root))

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

    def in_call_order(self, observations: list[seen.Observation]) -> list[seen.Observation]:
        """A poll reads one session after another. This puts their tool calls in the order they were made."""
        times = {call: at for session in self.sessions.values() for call, at in session.call_times.items()}

        def place(observation: seen.Observation) -> tuple[int, float]:
            if isinstance(observation, seen.ToolStarted | seen.ToolEnded):
                return 1, times[observation.call]
            return 0 if isinstance(observation, seen.DescendantStarted) else 2, 0

        return sorted(observations, key=place)

    def close(self) -> None:
        """No more is coming, as at the end of a saved capture."""
        if self.root and self.unexplained:
            self.end(self.root)


def _created(info: Object) -> float:
    return number_at(object_at(info, "time"), "created") or 0


def _went_well(message: Object) -> bool:
    info = object_at(message, "info")
    return text_at(info, "finish") not in ("", CUT, "error") and not info.get("error")
