"""Claude Code's tool calls, and the subagents that some of them start."""

from stopline.agents.dialect import Event
from stopline.agents.tool_calls import ToolNames, json_hash
from stopline.json_values import object_at, objects_in, text_at
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

TOOLS = ToolNames(("Bash", "PowerShell", "Monitor", "TaskOutput", "Workflow"), subagents=("Agent", "Task"))
SUBAGENT_ERROR = "Agent terminated early due to an API error: "
_STOPPED_SHORT = ("interrupted", "cancelled")


class ClaudeToolCalls:
    def __init__(self, say: seen.Observe) -> None:
        self._say = say
        self._open: dict[str, Event] = {}
        self._denied: set[str] = set()
        self._subagents: dict[str, bool] = {}  # by tool call: whether it outlives that call

    @property
    def subagents_work(self) -> bool:
        return bool(self._subagents)

    @property
    def any_running(self) -> bool:
        return bool(self._open)

    def start(self, block: Event, parent: str | None) -> None:
        call, name, arguments = text_at(block, "id"), text_at(block, "name"), object_at(block, "input")
        self._open[call] = block
        self._say(started := TOOLS.started(call, name, arguments, parent))
        if started.subagent:
            self._subagents[call] = False
            self._say(seen.DescendantStarted(call, text_at(arguments, "description")))

    def end(self, block: Event, event: Event, parent: str | None) -> tuple[Event, ToolState]:
        """Takes a `tool_result` block and its event. Gives the call's own block, and how it ended."""
        call = text_at(block, "tool_use_id")
        state = self._state(call, block, event)
        self._say(seen.ToolEnded(call, parent, state, _result_hash(block, event)))
        if not self._subagents.get(call):
            self._end_subagent(call, failed=block.get("is_error") is True)
        self._denied.discard(call)
        return self._open.pop(call, {}), state

    def system(self, event: Event) -> None:
        call = text_at(event, "tool_use_id")
        match event.get("subtype"):
            case "permission_denied":
                self._denied.add(call)
            case "task_started" if call in self._subagents:
                self._subagents[call] = event.get("is_backgrounded") is True
            case "task_notification" if call in self._subagents:
                if (summary := text_at(event, "summary")).startswith(SUBAGENT_ERROR):
                    self._say(seen.FailureReported(summary.removeprefix(SUBAGENT_ERROR), descendant=call))
                self._end_subagent(call, failed=event.get("status") != "completed")

    def _state(self, call: str, block: Event, event: Event) -> ToolState:
        if block.get("is_error") is not True:
            return ToolState.SUCCEEDED
        meta = next(
            (meta for meta in objects_in(event.get("tool_result_meta")) if meta.get("id") == call), {}
        )
        decision, why_not = (
            object_at(meta, "permission_decision").get("decision"),
            meta.get("non_execution_kind"),
        )
        # A call that is interrupted as it runs is marked "user-rejected" too, but it was allowed.
        if why_not in _STOPPED_SHORT or (why_not and decision == "accept"):
            return ToolState.INTERRUPTED
        return ToolState.REFUSED if decision == "reject" or call in self._denied else ToolState.FAILED

    def _end_subagent(self, call: str, failed: bool) -> None:
        if self._subagents.pop(call, None) is not None:
            self._say(seen.DescendantEnded(call, failed))


def _result_hash(block: Event, event: Event) -> int:
    """What the model gets from a subagent ends with a new id and a time, so its bare report counts."""
    details = object_at(event, "tool_use_result")
    return json_hash(details["content"] if {"agentId", "content"} <= details.keys() else block.get("content"))
