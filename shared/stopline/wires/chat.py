"""OpenAI Chat Completions, and the many servers that imitate it."""

from collections.abc import Iterator

from stopline.json_values import Object, object_at, objects_in
from stopline.wires.request import RequestBody, ids_in
from stopline.wires.wire import (
    CONTENT,
    ERROR,
    GAVE_UP,
    QUIET,
    Sign,
    Wire,
    holds_error,
    is_blank,
    is_flat_error,
)

# From OpenRouter and Mistral, Z.ai, vLLM, and DeepSeek (the last two).
_ABANDONED = ("error", "network_error", "abort", "insufficient_system_resource", "aborted")
# How OpenAI, OpenRouter, xAI and Alibaba are asked to search with no tool listed.
_SEARCH_FIELDS = ("web_search_options", "plugins", "search_parameters", "enable_search")


class Chat(Wire):
    name = "chat"
    error_event = ""

    def __init__(self, request: RequestBody | None = None) -> None:
        super().__init__()
        options = request and request.get("stream_options")
        self.owes_usage = type(options) is dict and options.get("include_usage") is True
        if type(count := request and request.get("n")) is int and 1 < count <= 128:
            self._finished = dict.fromkeys(range(count), False)  # a server may write them one after another

    @staticmethod
    def serves(path: str) -> bool:
        # The older completions end in the same way. A bare /completions may be llama.cpp's own format.
        return path.endswith(("/chat/completions", "/v1/completions", "/fim/completions"))

    @staticmethod
    def runs_tools(request: RequestBody) -> bool:
        tools = objects_in(request.get("tools"))
        return any(request.get(field) not in (None, False, []) for field in _SEARCH_FIELDS) or any(
            tool.get("type", "function") not in ("function", "custom") for tool in tools
        )

    @staticmethod
    def named_state(request: RequestBody) -> Iterator[str]:
        yield from ids_in([object_at(request.get("extra_body"), "google")], "cached_content")
        yield from ids_in([object_at(request.get("audio"), "voice")], "id")
        for part in request.objects("messages"):
            yield from ids_in([part], "file_id")
            yield from ids_in([object_at(part, "audio")], "id")

    def read(self, event: Object) -> Sign:
        choices = event.get("choices")
        if type(choices) is not list:
            if is_flat_error(event):
                return ERROR
            choices = []
        sign, usage = QUIET, event.get("usage")
        for choice in choices:
            if type(choice) is not dict:
                continue
            if "error" in choice and holds_error(choice):
                return ERROR
            reason = choice.get("finish_reason")
            if reason and reason != "null":  # as Alibaba, and servers in front of it, spell "not yet"
                if reason in _ABANDONED:
                    return GAVE_UP
                sign = CONTENT
                self._note_choice(choice.get("index"), True)
                usage = usage or choice.get("usage")  # where Moonshot puts it
            elif type(delta := choice.get("delta")) is dict:
                text = delta.get("content")
                if (type(text) is str and text.strip()) or _has_other_content(delta):
                    sign = CONTENT
                elif not (text or delta.get("role")):
                    continue
                # It has begun, so it must finish too. All but its first delta skip the call.
                if type(index := choice.get("index")) is not int or index not in self._finished:
                    self._note_choice(index, False)
            elif not is_blank(choice.get("text")):
                sign = CONTENT
                self._note_choice(choice.get("index"), False)
        if usage:
            self.usage = usage
            self.owes_usage = self.owes_usage and not self.whole  # vLLM can send a running total
        return sign

    def read_text(self, data: bytes) -> Sign:
        if data.strip() != b"[DONE]":
            return QUIET
        self.whole, self.owes_usage = True, False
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
    for field, value in delta.items():
        if field == "tool_calls" and type(value) is list:
            if not all(map(_adds_nothing, value)):
                return True
        elif field != "role" and not is_blank(value):
            return True
    return False


def _adds_nothing(call: object) -> bool:
    function = object_at(call, "function")
    return bool(function) and all(map(is_blank, function.values()))
