"""OpenAI Chat Completions, and the many servers that imitate it."""

from stopline.wires.wire import CONTENT, ERROR, GAVE_UP, QUIET, Json, Sign, Wire, holds_error, objects_in

# From OpenRouter and Mistral, Z.ai, and DeepSeek (the last two).
_ABANDONED = ("error", "network_error", "insufficient_system_resource", "aborted")


class Chat(Wire):
    name = "chat"
    error_event = b""

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith("/chat/completions")

    @staticmethod
    def speaks(event: Json) -> bool:
        return "choices" in event

    @staticmethod
    def runs_tools(request: Json) -> bool:
        tools = objects_in(request.get("tools"))
        return request.get("web_search_options") is not None or any(
            tool.get("type", "function") not in ("function", "custom") for tool in tools
        )

    def read(self, event: Json) -> Sign:
        choices = event.get("choices")
        if type(choices) is not list:
            return ERROR if event.get("object") == "error" else QUIET  # vLLM's error
        sign = QUIET
        for choice in choices:
            if type(choice) is not dict:
                continue
            if "error" in choice and holds_error(choice):
                return ERROR
            reason = choice.get("finish_reason")
            if reason and reason in _ABANDONED:
                return GAVE_UP
            delta = choice.get("delta")
            if reason or (type(delta) is dict and (delta.get("content") or _has_other_content(delta))):
                sign = CONTENT
                self._note_choice(choice.get("index"), bool(reason))
        return sign

    def read_text(self, data: bytes) -> Sign:
        if data.strip() != b"[DONE]":
            return QUIET
        self.whole = True
        return CONTENT

    @staticmethod
    def error_in(event: Json) -> Json:
        if not holds_error(event):
            for choice in objects_in(event.get("choices")):
                if holds_error(choice):
                    return {"error": choice["error"]}
        return event


def _has_other_content(delta: Json) -> bool:
    """Any field may carry it: reasoning under several names, tool calls, a refusal, audio."""
    return any(value for field, value in delta.items() if field != "role")
