"""Reading a request's conversation, to know which step of `tool+` or `child+` it has reached."""

import orjson

from stopline.json_values import Object
from stopline.simulator.replies import Call

_TOOL_COMMAND = "sh ./tool.sh"
_SHELL_TOOLS: dict[str, Object] = {
    "Bash": {"command": _TOOL_COMMAND},  # Claude Code
    "bash": {"command": _TOOL_COMMAND, "description": "Run the tool"},  # OpenCode
    "run_shell_command": {"command": _TOOL_COMMAND},  # Gemini CLI
    "exec_command": {"cmd": _TOOL_COMMAND, "yield_time_ms": 30_000},  # Codex
}

# The title stays in the root's conversation; the subagent's holds only the prompt.
_SUBAGENT_TITLE = "Ask a simulated subagent"
_SUBAGENT_PROMPT = "You are the simulator's subagent. What is the answer?"
_ERRAND = {"description": _SUBAGENT_TITLE, "prompt": _SUBAGENT_PROMPT}
_SUBAGENT_TOOLS: dict[str, Object] = {
    "task": {**_ERRAND, "subagent_type": "general"},  # OpenCode
    "Agent": {**_ERRAND, "subagent_type": "general-purpose", "run_in_background": False},  # Claude Code
}


class Conversation:
    """The body of one request, on any wire."""

    def __init__(self, body: Object) -> None:
        self.body = body
        try:
            self._text = orjson.dumps(body).decode()  # one spelling to search, whatever the client's was
        except orjson.JSONEncodeError:
            raise ValueError("The request's body is nested too deeply.") from None
        messages = body.get("messages") or body.get("input") or body.get("contents") or []
        self.messages = messages if isinstance(messages, list) else [messages]

    @property
    def is_subagent(self) -> bool:
        return _SUBAGENT_PROMPT in self._text and _SUBAGENT_TITLE not in self._text

    def subagent_call(self) -> Call | None:
        """The call that starts a subagent, unless it was made or the agent offers no such tool."""
        return None if _SUBAGENT_TITLE in self._text else self._call("subagent", _SUBAGENT_TOOLS)

    def shell_call(self) -> Call | None:
        """The call that runs the script, unless it was made or the agent offers no shell."""
        if _TOOL_COMMAND in self._text:
            return None
        # Codex takes `exec_command` without listing it; only its wire has `input`.
        return self._call("shell", _SHELL_TOOLS, unlisted="exec_command" if "input" in self.body else None)

    def _call(self, purpose: str, tools: dict[str, Object], unlisted: str | None = None) -> Call | None:
        name = next((name for name in tools if f'"name":"{name}"' in self._text), unlisted)
        return Call(f"call_{purpose}_{len(self.messages)}", name, tools[name]) if name else None
