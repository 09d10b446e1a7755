"""Gemini CLI's tool calls, as its events and its session file show them (checked against 0.72.0)."""

from stopline.agents.dialect import Event
from stopline.agents.tool_calls import input_line, json_hash
from stopline.json_values import object_at, objects_in, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

SHELL = "run_shell_command"
MAY_RUN_LONG = (SHELL, "invoke_agent")  # a subagent prints no events, so it counts as a long tool
# Unless the user has allowed them, a headless Gemini does not even register these.
NEED_APPROVAL = (SHELL, "write_file", "replace", "web_fetch")
PROCESS_GROUP = r"\nProcess Group PGID: \d{1,10}"
BAD_EXIT = r"\n(?:Exit Code|Signal): \S{1,20}(?:\n(?:Background PIDs|Process Group|</)[^\n]*)*\Z"


class ToolCalls:
    """An event has only a summary of a result, and calls a command that exits 1 a success.

    The whole result reaches the session file just after the event, so a call that is seen there waits for it.
    """

    def __init__(self, say: seen.Observe) -> None:
        self._say = say
        self.open: dict[str, str] = {}  # their names, by their ids
        self.count = 0
        self._saved: dict[str, tuple[bool, int] | None] = {}  # whether each exited badly, and its result
        self._waiting: dict[str, seen.ToolEnded] = {}

    def start(self, event: Event) -> None:
        self.end_waiting()
        name, arguments = text_at(event, "tool_name"), object_at(event, "parameters")
        call, shown = text_at(event, "tool_id"), input_line(arguments)
        self.open[call] = name
        self.count += 1
        self._say(
            seen.ToolStarted(call, False, None, name, shown, json_hash(arguments), name in MAY_RUN_LONG)
        )

    def end(self, event: Event) -> None:
        call, error = text_at(event, "tool_id"), object_at(event, "error")
        name, kind = self.open.pop(call, ""), text_at(error, "type")
        if kind == "policy_violation" or (kind == "tool_not_registered" and name in NEED_APPROVAL):
            state = ToolState.REFUSED
        else:
            state = ToolState.SUCCEEDED if event.get("status") == "success" else ToolState.FAILED
        result = json_hash([event.get("output"), error]) if error or name == SHELL else None
        self._waiting[call] = seen.ToolEnded(call, None, state, result)
        if call not in self._saved or self._saved[call]:
            self._tell(call)

    def saved(self, message: Event) -> None:
        """A record of the session file. A message is written again each time that its calls change."""
        for record in objects_in(message.get("toolCalls")):
            call, result = text_at(record, "id"), objects_in(record.get("result"))
            is_scheduled = record.get("status") == "scheduled"
            self._saved[call] = None if is_scheduled else _outcome(text_at(record, "name"), result)
            if call in self._waiting and not is_scheduled:
                self._tell(call)

    def end_waiting(self) -> None:
        for call in list(self._waiting):
            self._tell(call)

    def _tell(self, call: str) -> None:
        ended = self._waiting.pop(call)
        if outcome := self._saved.pop(call, None):
            bad_exit, result = outcome
            ended = ended._replace(state=ToolState.FAILED if bad_exit else ended.state, result_hash=result)
        self._say(ended)


def _outcome(name: str, parts: list[Event]) -> tuple[bool, int]:
    """A part's `functionResponse` also holds the call's id, which is left out."""
    responses = [object_at(object_at(part, "functionResponse"), "response") or part for part in parts]
    if name != SHELL or not (output := "".join(text_at(response, "output") for response in responses)):
        return False, json_hash(responses)
    return bool(compiled(BAD_EXIT).search(output[-500:])), hash(compiled(PROCESS_GROUP).sub("", output))
