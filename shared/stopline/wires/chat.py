"""OpenAI Chat Completions, and the many servers that imitate it."""

from stopline.json_values import Object, objects_in
from stopline.wires.wire import CONTENT, ERROR, GAVE_UP, QUIET, Sign, Wire, holds_error, is_flat_error

# From OpenRouter and Mistral, Z.ai, vLLM, and DeepSeek (the last two).
_ABANDONED = ("error", "network_error", "abort", "insufficient_system_resource", "aborted")
# How OpenAI, OpenRouter, xAI and Alibaba are asked to search with no tool listed.
_SEARCH_FIELDS = ("web_search_options", "plugins", "search_parameters", "enable_search")


class Chat(Wire):
    name = "chat"
    error_event = b""

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith("/chat/completions")

    @staticmethod
    def runs_tools(request: Object) -> bool:
        tools = objects_in(request.get("tools"))
        return any(request.get(field) not in (None, False, []) for field in _SEARCH_FIELDS) or any(
            tool.get("type", "function") not in ("function", "custom") for tool in tools
        )

    def read(self, event: Object) -> Sign:
        choices = event.get("choices")
        if type(choices) is not list:
            return ERROR if is_flat_error(event) else QUIET
        sign = QUIET
        for choice in choices:
            if type(choice) is not dict:
                continue
            if "error" in choice and holds_error(choice):
                return ERROR
            reason = choice.get("finish_reason")
            if reason:
                if reason in _ABANDONED:
                    return GAVE_UP
                reason = reason != "null"  # as Alibaba, and servers in front of it, spell "not yet"
            delta = choice.get("delta")
            if reason or (type(delta) is dict and (delta.get("content") or _has_other_content(delta))):
                sign = CONTENT
                self._note_choice(choice.get("index"), bool(reason))
            elif type(delta) is dict and delta.get("role"):  # it has begun, so it must finish too
                self._note_choice(choice.get("index"), False)
        return sign

    def read_text(self, data: bytes) -> Sign:
        if data.strip() != b"[DONE]":
            return QUIET
        self.whole = True
        return CONTENT

    @staticmethod
    def error_in(event: Object) -> Object:
        if not holds_error(event):
            for choice in objects_in(event.get("choices")):
                if holds_error(choice):
                    return {"error": choice["error"]}
        return event


def _has_other_content(delta: Object) -> bool:
    """Any field may carry it: reasoning under several names, tool calls, a refusal, audio."""
    return any(value for field, value in delta.items() if field != "role")
