"""Qwen Code's tool calls and their results (checked against 0.24.4)."""

from stopline.agents.tool_calls import ToolNames
from stopline.json_values import Object, object_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

SUBAGENT_TOOLS = ("agent", "task")
_TOOLS = ToolNames(("run_shell_command",), SUBAGENT_TOOLS)
_REFUSAL = (
    r'Qwen Code requires permission to use |This "[^"]*" invocation was denied |Permission denied by hook'
    r'|Tool (?:execution )?blocked by |Tool "[^"]*" (?:is denied|is not permitted|requires permission)'
    r'|"[^"]*" is not listed in the active core tools'
)
_CUT_SHORT = ("[Operation Cancelled]", "Skipped because the provider attempt was retried")
_NEW_EACH_TIME = r"(?m)^Process Group PGID: .*"


def as_block(part: Object) -> Object:
    """A call or a result in a subagent's transcript, as the events would have it."""
    if call := object_at(part, "functionCall"):
        return {"type": "tool_use", "id": call.get("id"), "name": call.get("name"), "input": call.get("args")}
    if not (result := object_at(part, "functionResponse")):
        return {}
    error, output = (text_at(result.get("response"), key) for key in ("error", "output"))
    return {
        "type": "tool_result",
        "tool_use_id": result.get("id"),
        "is_error": error,
        "content": error or output,
    }


def tool_started(block: Object, subagent: str | None) -> seen.ToolStarted:
    return _TOOLS.started(text_at(block, "id"), text_at(block, "name"), object_at(block, "input"), subagent)


def tool_ended(block: Object, subagent: str | None) -> seen.ToolEnded:
    content, state = text_at(block, "content"), ToolState.SUCCEEDED
    if block.get("is_error"):
        state = ToolState.INTERRUPTED if content.startswith(_CUT_SHORT) else ToolState.FAILED
        state = ToolState.REFUSED if compiled(_REFUSAL).match(content) else state
    result_hash = hash(compiled(_NEW_EACH_TIME).sub("", content))
    return seen.ToolEnded(text_at(block, "tool_use_id"), subagent, state, result_hash)
