"""Reading a request's conversation, to know how far the job has come."""

import re
from functools import cached_property

import orjson

from stopline.json_values import Object
from stopline.simulator.replies.base import RequestedCall

_TOOL_COMMAND = "sh ./tool.sh"
_STEP = re.compile(r"sh \./tool\.sh ([0-9]{1,7})")
_PART = re.compile(r"Part ([0-9]{1,7}) of the answer\.")
_REPEATED_COMMAND = "echo again-"
_REPEAT = re.compile(_REPEATED_COMMAND + "([0-9]{1,7})")
_BAD_ARGUMENT = "no_such_argument"
_FIRST_REPEAT = re.compile(f"{_REPEATED_COMMAND}|{_BAD_ARGUMENT}")
_TOLD_OF_A_LOOP = re.compile(r"\bloop|\brepeat|\bsame (?:tool )?call", re.IGNORECASE)
# Each shell tool, with the name of its command's argument and what else it needs.
_SHELL_TOOLS: dict[str, tuple[str, Object]] = {
    "Bash": ("command", {}),  # Claude Code
    "bash": ("command", {"description": "Run the tool"}),  # OpenCode
    "run_shell_command": ("command", {}),  # Gemini CLI, Qwen Code
    "exec_command": ("cmd", {"yield_time_ms": 30_000}),  # Codex
}

# The title stays in the root's conversation; the subagent's holds only the prompt.
_SUBAGENT_TITLE = "Ask a simulated subagent"
_SUBAGENT_PROMPT = "You are the simulator's subagent. What is the answer?"
_SUBAGENT_ARGUMENTS = {"description": _SUBAGENT_TITLE, "prompt": _SUBAGENT_PROMPT}
_SUBAGENT_TOOLS: dict[str, Object] = {
    "task": {**_SUBAGENT_ARGUMENTS, "subagent_type": "general"},  # OpenCode
    "Agent": {
        **_SUBAGENT_ARGUMENTS,
        "subagent_type": "general-purpose",
        "run_in_background": False,
    },  # Claude Code
    "agent": {
        **_SUBAGENT_ARGUMENTS,
        "subagent_type": "general-purpose",
        "run_in_background": False,
    },  # Qwen Code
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

    @cached_property
    def shell_tool(self) -> str | None:
        # Codex takes `exec_command` without listing it; only its wire has `input`.
        unlisted = "exec_command" if "input" in self.body else None
        return next((name for name in _SHELL_TOOLS if self._offers(name)), unlisted)

    @cached_property
    def steps_done(self) -> int:
        return max(map(int, _STEP.findall(self._text)), default=0)

    @property
    def was_told_of_its_loop(self) -> bool:
        messages = orjson.dumps(self.messages).decode()
        first = _FIRST_REPEAT.search(messages)
        return bool(first and _TOLD_OF_A_LOOP.search(messages, first.end()))

    def next_part(self) -> str:
        """The piece of a long answer that follows those in the conversation."""
        return f"Part {max(map(int, _PART.findall(self._text)), default=0) + 1} of the answer. "

    def summary(self) -> str:
        """What an agent that compacts its conversation must keep, for the job to go on."""
        return f"The last command was `{_TOOL_COMMAND} {self.steps_done}`."

    def subagent_call(self) -> RequestedCall | None:
        """The call that starts a subagent, unless it was made or the agent offers no such tool."""
        name = next((name for name in _SUBAGENT_TOOLS if self._offers(name)), None)
        if name is None or _SUBAGENT_TITLE in self._text:
            return None
        return RequestedCall(f"call_subagent_{len(self.messages)}", name, _SUBAGENT_TOOLS[name])

    def single_call(self) -> RequestedCall | None:
        """The call of `tool+`, unless it was made."""
        return None if _TOOL_COMMAND in self._text else self.shell_call(_TOOL_COMMAND)

    def step_call(self) -> RequestedCall | None:
        return self.shell_call(f"{_TOOL_COMMAND} {self.steps_done + 1}")

    def repeated_call(self, cycle: int) -> RequestedCall | None:
        last = int((_REPEAT.findall(self._text) or [0])[-1])
        return self.shell_call(f"{_REPEATED_COMMAND}{last % cycle + 1}")

    def bad_call(self) -> RequestedCall | None:
        call = self.shell_call("")
        return call and call._replace(arguments={_BAD_ARGUMENT: 1})

    def shell_call(self, command: str) -> RequestedCall | None:
        """None if the agent offers no shell."""
        if self.shell_tool is None:
            return None
        argument, others = _SHELL_TOOLS[self.shell_tool]
        return RequestedCall(
            f"call_shell_{len(self.messages)}", self.shell_tool, {argument: command, **others}
        )

    def _offers(self, tool: str) -> bool:
        return f'"name":"{tool}"' in self._text
