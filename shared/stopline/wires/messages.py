"""Anthropic Messages, direct or on Vertex."""

from collections.abc import Iterator

from stopline.json_values import Object, object_at, objects_in
from stopline.wires.request import RequestBody, ids_in
from stopline.wires.tokens import Tokens, count_at
from stopline.wires.wire import CONTENT, ERROR, QUIET, OwnError, Sign, Wire, is_blank

# Anthropic defines these tools but the caller runs them. Versions follow the name.
_CLIENT_TOOLS = ("custom", "bash_", "browser_", "computer_", "memory_", "text_editor_", "wait_")
_CACHE_READ, _CACHE_WRITE = "cache_read_input_tokens", "cache_creation_input_tokens"


class Messages(Wire):
    name = "messages"
    key_header = "x-api-key"
    overloaded_status = 529
    typed_events = True

    def __init__(self, request: RequestBody | None = None) -> None:
        super().__init__()
        self._in_thread = bool(request and request.get("thread"))

    @staticmethod
    def serves(path: str) -> bool:
        if path.endswith((":rawPredict", ":streamRawPredict")):
            return "/publishers/anthropic/" in path
        # OpenAI's threads also have a `messages` path, and a replay there would post twice.
        return path.endswith("/messages") and "/threads/" not in path

    @staticmethod
    def runs_tools(request: RequestBody) -> bool:
        if request.get("mcp_servers") or any(map(_runs_at_provider, objects_in(request.get("tools")))):
            return True
        # A `tool_addition` block can define a tool in the middle of the conversation.
        return any(
            part.get("type") == "tool_definition" and _runs_at_provider(object_at(part, "definition"))
            for part in request.objects("messages")
        )

    @staticmethod
    def named_state(request: RequestBody) -> Iterator[str]:
        container = list(request.objects("container"))
        yield from ids_in([{"id": request.get("container")}, *container], "id")
        yield from ids_in([skill for skill in container if skill.get("type") == "custom"], "skill_id")
        yield from ids_in(request.objects("thread"), "previous_message_id")
        yield from ids_in(request.objects("messages"), "file_id")

    def read(self, event: Object) -> Sign:
        match event.get("type"):
            case "content_block_delta":
                if type(delta := event.get("delta")) is dict:
                    for field, value in delta.items():
                        if field != "type" and not is_blank(value):
                            return CONTENT
                return QUIET
            case "ping":
                return QUIET
            case "message_start":
                self._note_message(object_at(event, "message"))
                return QUIET
            case "content_block_start" if _is_empty(event.get("content_block")):
                return QUIET
            case "message_delta":
                self._note_message(object_at(event, "delta") | {"usage": event.get("usage")})
            case "message":  # not a stream
                self._note_message(event)
            case "message_stop":
                self.whole = True
            case "error":
                return ERROR
        return CONTENT

    def _note_message(self, message: Object) -> None:
        """Counts are running totals, and a later event leaves out or nulls those that it does not know."""
        known = {field: count for field, count in object_at(message, "usage").items() if count}
        self.usage = (self.usage if type(self.usage) is dict else {}) | known
        self.stored_ids += ids_in([object_at(message, "container"), message if self._in_thread else {}], "id")

    def tokens(self) -> Tokens:
        usage = self.usage
        return Tokens(
            count_at(usage, "input_tokens", _CACHE_READ, _CACHE_WRITE),
            count_at(usage, "output_tokens"),
            count_at(usage, _CACHE_READ),
            count_at(usage, _CACHE_WRITE),
        )

    @staticmethod
    def error_body(error: OwnError) -> Object:
        return {"type": "error", "error": {"type": "api_error", "message": error.message}}


def _runs_at_provider(tool: Object) -> bool:
    return not str(tool.get("type") or "custom").startswith(_CLIENT_TOOLS)


def _is_empty(block: object) -> bool:
    return type(block) is dict and block.get("type") in ("text", "thinking") and not block.get(block["type"])
