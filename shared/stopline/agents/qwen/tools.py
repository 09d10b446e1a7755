"""Qwen Code's tool calls and their results (checked against 0.24.4)."""

from stopline.agents.tool_calls import input_line, json_hash
from stopline.json_values import Object, object_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen
from stopline.runs.record import ToolState

SUBAGENT_TOOLS = ("agent", "task")
_LONG_TOOLS = ("run_shell_command", *SUBAGENT_TOOLS)
_REFUSAL = (
    r'Qwen Code requires permission to use |This "[^"]*" invocation was denied |Permission denied by hook'
    r'|Tool (?:execution )?blocked by |Tool "[^"]*" (?:is denied|is not permitted|requires permission)'
    r'|"[^"]*" is not listed in the active core tools'
)
_CUT_SHORT = ("[Operation Cancelled]", "Skipped because the provider attempt was retried")
_NEW_EACH_TIME = r"(?m)^Process Group PGID: .*"


def tool_started(block: Object, subagent: str | None) -> seen.ToolStarted:
    name, arguments = text_at(block, "name"), object_at(block, "input")
    return seen.ToolStarted(
        text_at(block, "id"),
        subagent=name in SUBAGENT_TOOLS,
        descendant=subagent,
        name=name,
        input=input_line(arguments),
        input_hash=json_hash(arguments),
        may_run_long=name in _LONG_TOOLS,
    )


def tool_ended(block: Object, subagent: str | None) -> seen.ToolEnded:
    content, state = text_at(block, "content"), ToolState.SUCCEEDED
    if block.get("is_error"):
        state = ToolState.INTERRUPTED if content.startswith(_CUT_SHORT) else ToolState.FAILED
        state = ToolState.REFUSED if compiled(_REFUSAL).match(content) else state
    result_hash = hash(compiled(_NEW_EACH_TIME).sub("", content))
    return seen.ToolEnded(text_at(block, "tool_use_id"), subagent, state, result_hash)
