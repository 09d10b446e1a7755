"""Anthropic Messages, direct or on Vertex."""

import re
from collections.abc import Iterator
from operator import add

from stopline.json_values import Object, object_at, objects_in
from stopline.wires.request import RequestBody, ids_in
from stopline.wires.tokens import Tokens, count_at
from stopline.wires.wire import CONTENT, ERROR, QUIET, OwnError, Sign, Wire, is_blank

# Anthropic defines these tools but the caller runs them. Any other name counts as the provider's.
_CLIENT_TOOL = re.compile(r"custom|(?:bash|browser|computer|memory|text_editor|wait)(?:_toolset)?_\d{8}")
# A response's `stop_details` gives these, and only the same account can go on with them.
_CONTINUATION_FIELDS = ("resumption", "fallback_credit_token")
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
        yield from _continuations({field: request.get(field) for field in _CONTINUATION_FIELDS})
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
        if type(details := message.get("stop_details")) is dict:
            self.stored_ids += _continuations(details)

    def tokens(self) -> Tokens:
        total = _counts(usage := self.usage)
        for step in objects_in(usage.get("iterations")) if type(usage) is dict else ():
            if step.get("type") == "compaction":  # billed, but left out of the totals
                total = Tokens(*map(add, total, _counts(step)))
        return total

    @staticmethod
    def error_body(error: OwnError) -> Object:
        return {"type": "error", "error": {"type": "api_error", "message": error.message}}


def _counts(usage: object) -> Tokens:
    return Tokens(
        count_at(usage, "input_tokens", _CACHE_READ, _CACHE_WRITE),
        count_at(usage, "output_tokens"),
        count_at(usage, _CACHE_READ),
        count_at(usage, _CACHE_WRITE),
    )


def _continuations(fields: Object) -> Iterator[str]:
    given = map(fields.get, _CONTINUATION_FIELDS)
    return ids_in([value if type(value) is dict else {"token": value} for value in given], "token")


def _runs_at_provider(tool: Object) -> bool:
    return not _CLIENT_TOOL.fullmatch(str(tool.get("type") or "custom"))


def _is_empty(block: object) -> bool:
    return type(block) is dict and block.get("type") in ("text", "thinking") and not block.get(block["type"])
