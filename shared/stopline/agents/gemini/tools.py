"""Gemini CLI's tool calls, as its events and its session files show them (checked against 0.72.0)."""

from stopline.agents.dialect import Event
from stopline.agents.json_lines import compact_json
from stopline.agents.tool_calls import ToolNames, json_hash
from stopline.json_values import object_at, objects_in, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

SHELL, SUBAGENT = "run_shell_command", "invoke_agent"
TOOLS = ToolNames(long=(SHELL, SUBAGENT))  # a subagent's text does not show, so it can't be watched
# Unless the user has allowed them, a headless Gemini does not even register these.
NEED_APPROVAL = (SHELL, "write_file", "replace", "web_fetch")
PROCESS_GROUP = r"\nProcess Group PGID: \d{1,10}"
BAD_EXIT = r"\n(?:Exit Code|Signal): \S{1,20}(?:\n(?:Background PIDs|Process Group|</)[^\n]*)*\Z"
SAVED_STATES = {"error": ToolState.FAILED, "cancelled": ToolState.INTERRUPTED}


class GeminiToolCalls:
    """An event has only a summary of a result, and calls a command that exits 1 a success.

    The whole result reaches the session file just after the event, so a call that is seen there waits for it.
    """

    def __init__(self, say: seen.Observe) -> None:
        self._say = say
        self.open: dict[str, str] = {}  # their names, by their ids
        self.count = 0
        self.last_results_size = 0  # in characters of JSON, for all the calls of the last response
        self._saved: dict[str, seen.ToolEnded | None] = {}  # `None` while it runs
        self._waiting: dict[str, seen.ToolEnded] = {}
        self._subagents: dict[str, dict[str, bool]] = {}  # each one's calls, and whether they have ended

    def start(self, event: Event) -> None:
        self.end_waiting()
        started = TOOLS.started(
            text_at(event, "tool_id"), text_at(event, "tool_name"), object_at(event, "parameters")
        )
        self.open[started.call] = started.name
        self.count += 1
        self._say(started)

    def end(self, event: Event) -> None:
        call, error = text_at(event, "tool_id"), object_at(event, "error")
        name, kind = self.open.pop(call, ""), text_at(error, "type")
        if kind == "policy_violation" or (kind == "tool_not_registered" and name in NEED_APPROVAL):
            state = ToolState.REFUSED
        else:
            state = ToolState.SUCCEEDED if event.get("status") == "success" else ToolState.FAILED
        if name == SUBAGENT:  # the results of one response's calls come together, once all have ended
            for subagent in self._subagents:
                self._say(seen.DescendantEnded(subagent, state is not ToolState.SUCCEEDED))
            self._subagents.clear()
        result = json_hash([event.get("output"), error]) if error or name == SHELL else None
        self._waiting[call] = seen.ToolEnded(call, None, state, result)
        if call not in self._saved or self._saved[call]:
            self._tell(call)

    def saved(self, message: Event) -> None:
        """A record of the session file. A message is written again each time that its calls change."""
        if records := objects_in(message.get("toolCalls")):
            self.last_results_size = sum(len(compact_json(record.get("result"))) for record in records)
        for record in records:
            call = text_at(record, "id")
            self._saved[call] = _ended(record)
            if call in self._waiting and self._saved[call]:
                self._tell(call)

    def saved_by_subagent(self, subagent: str, message: Event) -> None:
        """A subagent prints no events, but has a session file of its own."""
        for record in objects_in(message.get("toolCalls")):
            if subagent not in self._subagents:
                self._say(seen.DescendantStarted(subagent))
            calls, call = self._subagents.setdefault(subagent, {}), text_at(record, "id")
            if call not in calls:
                calls[call] = False
                self._say(TOOLS.started(call, text_at(record, "name"), object_at(record, "args"), subagent))
            if not calls[call] and (ended := _ended(record)):
                calls[call] = True
                self._say(ended._replace(descendant=subagent))

    def end_waiting(self) -> None:
        for call in list(self._waiting):
            self._tell(call)

    def _tell(self, call: str) -> None:
        ended = self._waiting.pop(call)
        if saved := self._saved.pop(call, None):
            ended = saved._replace(state=ended.state) if ended.state is ToolState.REFUSED else saved
        self._say(ended)


def _ended(record: Event) -> seen.ToolEnded | None:
    """From a session file. A part's `functionResponse` also holds the call's id, which is left out."""
    if (status := text_at(record, "status")) == "scheduled":
        return None
    call, state = text_at(record, "id"), SAVED_STATES.get(status, ToolState.SUCCEEDED)
    parts = objects_in(record.get("result"))
    responses = [object_at(object_at(part, "functionResponse"), "response") or part for part in parts]
    if record.get("name") != SHELL or not (output := "".join(text_at(each, "output") for each in responses)):
        return seen.ToolEnded(call, None, state, json_hash(responses))
    if state is ToolState.SUCCEEDED and compiled(BAD_EXIT).search(output[-500:]):
        state = ToolState.FAILED
    return seen.ToolEnded(call, None, state, hash(compiled(PROCESS_GROUP).sub("", output)))
