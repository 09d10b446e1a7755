"""Gemini CLI's tool calls, as its events show them (checked against 0.72.0)."""

from stopline.agents.dialect import Event
from stopline.agents.tool_calls import input_line, json_hash
from stopline.json_values import object_at, text_at
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

# A subagent prints no events, so it counts as a tool that takes long.
MAY_RUN_LONG = ("run_shell_command", "invoke_agent")
# Unless the user has allowed them, a headless Gemini does not even register these.
NEED_APPROVAL = ("run_shell_command", "write_file", "replace", "web_fetch")
SHOW_RESULT = ("run_shell_command", "write_file", "replace")  # an edit's follows from its input
READS = ("read_file", "read_many_files", "list_directory", "glob", "grep_search")


class ToolCalls:
    def __init__(self) -> None:
        self.open: dict[str, str] = {}  # their names, by their ids
        self.count = 0
        self._changes = 0  # calls that may have changed a file

    def started(self, event: Event) -> seen.ToolStarted:
        name, arguments = text_at(event, "tool_name"), object_at(event, "parameters")
        call, shown = text_at(event, "tool_id"), input_line(arguments)
        self.open[call] = name
        self.count += 1
        self._changes += name not in READS
        return seen.ToolStarted(call, False, None, name, shown, json_hash(arguments), name in MAY_RUN_LONG)

    def ended(self, event: Event) -> seen.ToolEnded:
        call = text_at(event, "tool_id")
        name, kind = self.open.pop(call, ""), text_at(event.get("error"), "type")
        if kind == "policy_violation" or (kind == "tool_not_registered" and name in NEED_APPROVAL):
            state = ToolState.REFUSED
        else:
            state = ToolState.SUCCEEDED if event.get("status") == "success" else ToolState.FAILED
        return seen.ToolEnded(call, None, state, self._result_hash(name, event))

    def _result_hash(self, name: str, event: Event) -> int | None:
        """Of many results the event has a summary at best, such as "Found 3 matches"."""
        shown = [event.get("output"), event.get("error")]
        if event.get("error") or name in SHOW_RESULT or name.startswith("mcp_"):
            return json_hash(shown)
        # A read gives what it gave before unless something has changed in between.
        return json_hash([shown, self._changes]) if name in READS else None
