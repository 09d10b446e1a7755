"""The control requests that Claude Code and its caller send each other, kept across Claude's processes."""

from collections.abc import Callable

from stopline.agents.dialect import Event
from stopline.agents.json_lines import as_line
from stopline.json_values import object_at, text_at

# What these change lives only in the process. Without `initialize`, the caller's hooks would silently stop.
_LAST_ONE_HOLDS = ("set_model", "set_permission_mode", "set_max_thinking_tokens", "mcp_set_servers")
_EACH_ONE_ADDS = ("initialize", "apply_flag_settings", "mcp_toggle", "register_repo_root")


class ControlRequests:
    def __init__(self, new_id: Callable[[], str]) -> None:
        self._new_id = new_id
        self._unanswered: dict[str, Event] = {}  # the caller's
        self._settings: dict[str, Event] = {}  # those that took effect, oldest first
        self._repeated: set[str] = set()  # settings that the present process has yet to confirm
        self._asked: set[str] = set()  # Claude's, which the caller has yet to answer
        self._withdrawn: set[str] = set()

    @property
    def being_repeated(self) -> bool:
        return bool(self._repeated)

    def caller_asked(self, event: Event) -> None:
        self._unanswered[text_at(event, "request_id")] = event

    def caller_withdrew(self, event: Event) -> None:
        self._unanswered.pop(text_at(event, "request_id"), None)

    def caller_answered(self, event: Event) -> bool:
        """Whether the process that asked is still there."""
        name = text_at(event.get("response"), "request_id")
        self._asked.discard(name)
        return name not in self._withdrawn

    def claude_asked(self, event: Event) -> None:
        self._asked.add(text_at(event, "request_id"))

    def claude_withdrew(self, event: Event) -> None:
        self._asked.discard(text_at(event, "request_id"))

    def claude_answered(self, event: Event) -> bool:
        """Whether the answer is for the caller."""
        response = object_at(event, "response")
        if (name := text_at(response, "request_id")) in self._repeated:
            self._repeated.remove(name)
            return False
        request = object_at(self._unanswered.pop(name, None), "request")
        if response.get("subtype") == "success":
            self.keep(request)
        return True

    def keep(self, request: Event) -> None:
        if (kind := text_at(request, "subtype")) in _LAST_ONE_HOLDS:
            self._settings.pop(kind, None)
            self._settings[kind] = request
        elif kind in _EACH_ONE_ADDS:
            self._settings[self._new_id()] = request

    def take_interrupts(self) -> list[Event]:
        """Those that no process will answer."""
        names = [name for name, event in self._unanswered.items() if is_interrupt(event)]
        return [self._unanswered.pop(name) for name in names]

    def process_began(self, *, keep_its_model: bool) -> list[bytes]:
        """What the new process must hear first."""
        settings = (
            request
            for kind, request in self._settings.items()
            if not (keep_its_model and kind == "set_model")
        )
        repeats = [
            {"type": "control_request", "request_id": self._new_id(), "request": each} for each in settings
        ]
        self._repeated = {text_at(event, "request_id") for event in repeats}
        return [as_line(event) for event in (*repeats, *self._unanswered.values())]

    def process_ended(self) -> list[bytes]:
        """Tells the caller to drop the questions that it is still working on."""
        asked, self._asked = self._asked, set()
        self._withdrawn |= asked
        return [as_line({"type": "control_cancel_request", "request_id": name}) for name in asked]


def is_interrupt(event: Event) -> bool:
    return event.get("type") == "control_request" and text_at(event.get("request"), "subtype") == "interrupt"
