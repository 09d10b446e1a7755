"""One conversation on `--input-format stream-json`, carried on by one Claude Code process after another.

Lines go in from both sides, and lines for both come out. It does no I/O.
"""

from collections.abc import Callable
from enum import Enum, auto
from itertools import count
from uuid import uuid4

from stopline.agents.claude.requests import ControlRequests, is_interrupt
from stopline.agents.dialect import Event
from stopline.agents.json_lines import as_line
from stopline.json_values import object_at, parse_json, text_at

_SENT_AGAIN = ("user", "control_request")  # a new process gets these anyway, unless they were answered


class Phase(Enum):
    ABSENT = auto()  # no process, or one that is being stopped
    RESUMING = auto()  # it has been asked to continue, and has yet to begin that turn
    PRESENT = auto()


class ClaudeConversation:
    def __init__(self, failed_result: Callable[[str, str], Event]) -> None:
        """`failed_result` makes the result for a turn that no process ends, from its reason and its error."""
        self._failed_result = failed_result
        self._own, self._numbers = str(uuid4())[:24], count()  # our ids are known by their start
        self._requests = ControlRequests(self._new_id)
        self.phase = Phase.ABSENT
        self.session = ""
        self.input_ended = False
        self.turns = 0  # whose result the caller has
        self.turn_is_open = False
        self.interrupted = False  # the present or the last turn, by the caller
        self._failed = False  # the caller was told that the last turn did
        self._for_claude: list[bytes] = []
        self._for_caller: list[bytes] = []
        self._deferred: list[bytes] = []  # input that must not overtake the request to continue
        self._variables: dict[frozenset[str], bytes] = {}
        self._waiting: dict[str, bytes] = {}  # the caller's messages that no turn has taken up
        self._taken: dict[str, bytes] = {}  # those of the open turn
        self._answered: list[str] = []  # their ids, which outlast a message that was folded into the turn
        self._request = ""  # the id of our request to continue
        self._held: list[bytes] = []  # a provider's error and what followed, which a resume would undo
        self._state = ""  # the last that the caller was told

    @property
    def input_is_spent(self) -> bool:
        """The process has been given all that it will ever get."""
        return self.input_ended and not (self._for_claude or self._deferred)

    @property
    def has_waiting_messages(self) -> bool:
        return bool(self._waiting)

    def for_claude(self) -> bytes:
        lines, self._for_claude = self._for_claude, []
        return b"".join(lines)

    def for_caller(self) -> bytes:
        lines, self._for_caller = self._for_caller, []
        return b"".join(lines)

    def caller_wrote(self, line: bytes) -> None:
        """A line that is not understood goes on as it is, and Claude judges it."""
        event, line = _event_in(line), line if line.endswith(b"\n") else line + b"\n"
        match event.get("type"):
            case "user":
                if not (
                    name := text_at(event, "uuid")
                ):  # Claude says what became of a message only by its id
                    name = self._new_id()
                    line = line.rstrip()[:-1] + f',"uuid":"{name}"}}\n'.encode()
                self._waiting[name] = line
                self._send(line, starts_or_ends_a_turn=True)
            case "control_request" if is_interrupt(event) and self.phase is Phase.ABSENT:
                self._interrupt(event)
            case "control_request":
                self.interrupted |= is_interrupt(event) and self.turn_is_open
                self._requests.caller_asked(event)
                self._send(line, starts_or_ends_a_turn=is_interrupt(event))
            case "control_cancel_request":
                self._requests.caller_withdrew(event)
                self._send(line)
            case "control_response":
                if self._requests.caller_answered(event):
                    self._send(line)
            case "update_environment_variables":
                self._variables[frozenset(object_at(event, "variables"))] = line
                self._send(line)
            case _:
                (self._for_claude if self.phase is Phase.PRESENT else self._deferred).append(line)

    def process_began(self, request: str | None, *, keep_its_model: bool = False) -> None:
        """`request` asks it to continue a resumed session. Without one, an open turn starts over."""
        self._held, self.phase = [], Phase.PRESENT
        self._for_claude = [
            *self._variables.values(),
            *self._requests.process_began(keep_its_model=keep_its_model),
        ]
        if request is None:
            self._waiting, self._taken = self._taken | self._waiting, {}
        self._deferred[:0] = self._waiting.values()  # Claude passes over one that its session already holds
        if request is not None and (self.turn_is_open or not self._failed):
            self._request, self.phase, self.turn_is_open = self._new_id(), Phase.RESUMING, True
            message = {"role": "user", "content": request}
            event = {"type": "user", "message": message, "parent_tool_use_id": None, "uuid": self._request}
            self._for_claude.append(as_line(event))
        else:
            self._release_input()

    def claude_wrote(self, line: bytes) -> None:
        event = _event_in(line)
        match event.get("type"):
            case "control_response":
                ours = text_at(event.get("response"), "request_id").startswith(self._own)
                shown = self._requests.claude_answered(event) and not ours
            case "transcript_mirror":
                shown = True
            case _ if self.phase is Phase.ABSENT:
                shown = self.turn_is_open and _stays_in_the_session(event)
            case "command_lifecycle":
                self._for_caller += self._message_moved(event, line)
                return
            case "control_request":
                self._requests.claude_asked(event)
                shown = True
            case "control_cancel_request":
                self._requests.claude_withdrew(event)
                shown = True
            case _:
                self._message(event, line)
                return
        if shown:
            self._for_caller.append(line)

    def interrupt_turn(self) -> None:
        """As the caller could, which is not told of the request."""
        request = {
            "type": "control_request",
            "request_id": self._new_id(),
            "request": {"subtype": "interrupt"},
        }
        self.caller_wrote(as_line(request))

    def withhold(self, result: bytes) -> None:
        """Another process will go on with this failed turn. Should none come, the caller gets this result."""
        self._held += [self._under_the_callers_ids(_event_in(result), result), *self._end_of_turn()]
        self.phase, self.turn_is_open = Phase.ABSENT, True

    def process_ended(self, *, by_itself: bool) -> None:
        self.phase = Phase.ABSENT
        self._deferred = [line for line in self._deferred if _event_in(line).get("type") not in _SENT_AGAIN]
        self._for_caller += self._requests.process_ended()
        for event in self._requests.take_interrupts():
            self._interrupt(event)
        if self.turn_is_open and self.interrupted and not by_itself:
            self._abandon_turn("aborted_streaming", "The turn was interrupted")

    def end_turn(self, reason: str, error: str) -> None:
        """No process will finish the open turn. If it has no result of Claude's, it gets one of ours."""
        if self.turn_is_open and not any(_event_in(line).get("type") == "result" for line in self._held):
            self._abandon_turn(reason, error)

    def close(self) -> None:
        self._release_output()

    def _new_id(self) -> str:
        return f"{self._own}{next(self._numbers):012x}"

    def _send(self, line: bytes, *, starts_or_ends_a_turn: bool = False) -> None:
        if self.phase is Phase.RESUMING and starts_or_ends_a_turn:
            self._deferred.append(line)
        elif self.phase is not Phase.ABSENT:
            self._for_claude.append(line)

    def _release_input(self) -> None:
        self._for_claude += self._deferred
        self._deferred, self.phase = [], Phase.PRESENT

    def _release_output(self) -> None:
        self._for_caller += self._held
        self._held = []

    def _message(self, event: Event, line: bytes) -> None:
        kind, root = event.get("type"), not event.get("parent_tool_use_id")
        if self._is_a_repeat(event):
            return
        is_error = kind == "assistant" and root and bool(event.get("error"))
        if kind in ("assistant", "user", "result") and root and not is_error:  # Claude went on by itself
            self._release_output()
        (self._held if self._held or is_error else self._for_caller).append(
            self._under_the_callers_ids(event, line)
        )
        if kind == "result":
            self.turns, self.turn_is_open, self._failed = self.turns + 1, False, bool(event.get("is_error"))
            for name in _ids_in(event):
                self._waiting.pop(name, None)
            self._answered = []
            self._release_input()

    def _is_a_repeat(self, event: Event) -> bool:
        """Whether this only comes of a new process. Also follows the state that such events tell of."""
        if event.get("type") == "user":
            return event.get("uuid") == self._request or self._requests.being_repeated
        if event.get("type") != "system":
            return False
        if event.get("subtype") == "status" and (mode := text_at(event, "permissionMode")):
            self._requests.keep({"subtype": "set_permission_mode", "mode": mode})
            return self._requests.being_repeated
        if event.get("subtype") == "session_state_changed":
            if (state := text_at(event, "state")) == self._state or (
                state == "idle" and self.phase is Phase.RESUMING
            ):
                return True
            self._state = state
        elif event.get("subtype") == "init":
            repeat = self.turn_is_open and text_at(event, "session_id") == self.session
            self.interrupted &= self.turn_is_open
            self.session, self.turn_is_open = text_at(event, "session_id"), True
            self._release_input()
            return repeat
        return False

    def _message_moved(self, event: Event, line: bytes) -> list[bytes]:
        name, state = text_at(event, "command_uuid"), event.get("state")
        names = [name]
        if state == "started" and name in self._waiting:
            self._taken[name] = self._waiting.pop(name)
            self._answered.append(name)
        elif state not in ("queued", "started"):
            names = [*self._taken] if name == self._request else names
            for ended in names:
                self._taken.pop(ended, None)
                self._waiting.pop(ended, None)
        return [
            line if each == name else as_line(event | {"command_uuid": each}) for each in self._callers(names)
        ]

    def _callers(self, names: list[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if not name.startswith(self._own)]

    def _under_the_callers_ids(self, event: Event, line: bytes) -> bytes:
        """A reply to our request to continue is a reply to the messages whose turn was interrupted."""
        names = _ids_in(event)
        if not any(name.startswith(self._own) for name in names):
            return line
        names = self._callers([*self._answered, *names] if self._request in names else names)
        rest = {key: value for key, value in event.items() if not key.startswith("user_message_uuid")}
        return as_line(rest | _answering(names))

    def _interrupt(self, event: Event) -> None:
        """With no process to stop, the turn simply is not resumed."""
        queued, cancels = (
            self._callers([*self._waiting]),
            object_at(event, "request").get("cancel_queued") is True,
        )
        answer = {"still_queued": [], "cancelled": queued} if cancels else {"still_queued": queued}
        if cancels:
            self._waiting.clear()
        response = {"subtype": "success", "request_id": event.get("request_id"), "response": answer}
        self._for_caller.append(as_line({"type": "control_response", "response": response}))
        if self.turn_is_open:
            self.interrupted = True
            self._abandon_turn("aborted_streaming", "The turn was interrupted")

    def _abandon_turn(self, reason: str, error: str) -> None:
        ids = {"session_id": self.session, "uuid": str(uuid4())} | _answering(self._callers(self._answered))
        self._for_caller += [as_line(self._failed_result(reason, error) | ids), *self._end_of_turn()]
        self._held, self._taken, self._answered, self._state = [], {}, [], self._state and "idle"
        self.turns, self.turn_is_open, self._failed = self.turns + 1, False, True

    def _end_of_turn(self) -> list[bytes]:
        """An SDK that reads the session's state keeps its end of stdin open until it hears this."""
        idle = {"type": "system", "subtype": "session_state_changed", "state": "idle", "sdk_host_only": True}
        return [as_line(idle | {"session_id": self.session, "uuid": str(uuid4())})] if self._state else []


def _event_in(line: bytes) -> Event:
    return event if isinstance(event := parse_json(line), dict) else {}


def _stays_in_the_session(event: Event) -> bool:
    """Of what a process says as it is stopped: the model's messages, and the results of its tools."""
    if event.get("type") == "assistant":
        return not (event.get("error") or event.get("aborted"))
    return event.get("type") == "user" and "tool_use_result" in event


def _ids_in(event: Event) -> list[str]:
    names = event.get("user_message_uuids") or [event.get("user_message_uuid")]
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _answering(names: list[str]) -> Event:
    return {"user_message_uuid": names[-1], "user_message_uuids": names} if names else {}
