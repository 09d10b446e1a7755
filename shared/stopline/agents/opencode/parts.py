"""What a message's parts say of tool calls and usage (checked against 1.19.5)."""

from stopline.agents.tool_calls import ToolNames
from stopline.json_values import Object, number_at, object_at, text_at
from stopline.runs import observations as seen
from stopline.runs.record import ToolState, Usage

SUBAGENT_TOOL = "task"
_SHELL_TOOL = "bash"
_TOOLS = ToolNames(long=(_SHELL_TOOL,), subagents=(SUBAGENT_TOOL,))
_MALFORMED_CALL = "invalid"  # OpenCode runs this tool in place of a call that it cannot read
# These end the turn. A call that a rule of the config denies does not.
_REJECTED = ("The user rejected permission", "The user dismissed this question")
_DENIED = "The user has specified a rule which prevents"
_ABORTED = "<shell_metadata>\nUser aborted the command"


def tool_started(part: Object, descendant: str | None = None) -> seen.ToolStarted:
    name, arguments = text_at(part, "tool"), object_at(object_at(part, "state"), "input")
    return _TOOLS.started(text_at(part, "id"), name, arguments, descendant)


def tool_ended(part: Object, descendant: str | None = None) -> seen.ToolEnded:
    state = object_at(part, "state")
    metadata = object_at(state, "metadata")
    result = text_at(state, "output") or text_at(state, "error")
    for new_each_time in ("outputPath", "sessionId"):  # where a long output was saved, and a subagent's id
        result = result.replace(text_at(metadata, new_each_time), "")
    return seen.ToolEnded(text_at(part, "id"), descendant, _state_of(part), hash(result))


def _state_of(part: Object) -> ToolState:
    state = object_at(part, "state")
    metadata = object_at(state, "metadata")
    if state.get("status") == "error":
        if text_at(state, "error").startswith((*_REJECTED, _DENIED)):
            return ToolState.REFUSED
        return ToolState.INTERRUPTED if metadata.get("interrupted") else ToolState.FAILED
    if part.get("tool") == _SHELL_TOOL and (code := metadata.get("exit", 0)) != 0:
        aborted = code is None and _ABORTED in text_at(state, "output")
        return ToolState.INTERRUPTED if aborted else ToolState.FAILED
    return ToolState.FAILED if part.get("tool") == _MALFORMED_CALL else ToolState.SUCCEEDED


def rejection(part: Object) -> str:
    """Why the turn ends, if this call was turned down."""
    if text_at(part.get("state"), "error").startswith(_REJECTED):
        return f"the agent was refused permission to use its {text_at(part, 'tool')} tool"
    return ""


def never_ran(part: Object) -> bool:
    """A call whose stream was cut while the model still wrote its input."""
    state = object_at(part, "state")
    time = object_at(state, "time")
    interrupted = object_at(state, "metadata").get("interrupted") is True
    return interrupted and not state.get("input") and time.get("start") == time.get("end")


def usage_of(step_finish: Object) -> seen.UsageReported | None:
    """OpenCode writes 0 for tokens that the provider did not give, and for a model with no known price."""
    tokens = object_at(step_finish, "tokens")
    fresh, output, reasoning = (int(number_at(tokens, key) or 0) for key in ("input", "output", "reasoning"))
    read, written = (int(number_at(object_at(tokens, "cache"), key) or 0) for key in ("read", "write"))
    cost = number_at(step_finish, "cost") or None
    usage = Usage(fresh + read + written, output + reasoning, read, written, cost)
    return seen.UsageReported(usage, text_at(step_finish, "id")) if usage.tokens else None
