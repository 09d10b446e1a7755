"""OpenAI Responses."""

from collections.abc import Iterator
from itertools import chain

from stopline.json_values import Object, object_at, objects_in
from stopline.wires.request import RequestBody, ids_in
from stopline.wires.wire import CONTENT, ERROR, QUIET, OwnError, Sign, Wire, holds_error, is_blank

_CLIENT_TOOLS = (
    *("function", "custom", "namespace", "local_shell", "apply_patch"),
    *("computer", "computer_use_preview"),
)
_STATE_FIELDS = (
    "file_id",
    "file_ids",
    "vector_store_ids",
    "container",
    "container_id",
    "skill_id",
    "tunnel_id",
)


class Responses(Wire):
    name = "responses"
    typed_events = True

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith("/responses")

    @staticmethod
    def runs_tools(request: RequestBody) -> bool:
        # A background response keeps running without us, a conversation would get the input twice,
        # and a stored prompt may bring tools that the request does not list.
        if any(map(request.get, ("background", "conversation", "prompt"))):
            return True
        in_input = chain.from_iterable(map(_tools_declared_in, request.objects("input")))
        return any(map(_runs_at_provider, chain(objects_in(request.get("tools")), in_input)))

    @staticmethod
    def named_state(request: RequestBody) -> Iterator[str]:
        if request.get("background"):  # it is polled for later, by requests that no fallback gets
            yield "background"
        for value in map(request.get, ("previous_response_id", "conversation", "prompt")):
            yield from ids_in([value if type(value) is dict else {"id": value}], "id")
        for tool in request.objects("tools"):
            yield from _state_of_tool(tool)
        for part in request.objects("input"):
            yield from ids_in([part], *_STATE_FIELDS, *(["id"] if _is_reference(part) else []))

    def read(self, event: Object) -> Sign:
        if type(delta := event.get("delta")) is str:  # of text, reasoning, a tool's arguments or audio
            return QUIET if is_blank(delta) else CONTENT
        match event.get("type"):
            case "response.created" | "response.in_progress" | "response.queued" | "keepalive" | "ping":
                return QUIET
            case "response.output_item.added" if _is_empty(event.get("item")):
                return QUIET
            case "response.content_part.added" | "response.reasoning_summary_part.added":
                return QUIET
            case "response.completed" | "response.incomplete" | "response.done":  # the last: OpenRouter
                self._note_response(object_at(event, "response"))
                if _has_failed(event.get("response")):
                    return ERROR
                self.whole = True
            case None:  # not a stream
                self._note_response(event)
                if _has_failed(event):
                    return ERROR
            case "response.failed" | "response.error" | "error":
                return ERROR
        return CONTENT

    def _note_response(self, response: Object) -> None:
        self.usage = response.get("usage")
        if response.get("store") is not False:
            self.stored_ids = list(
                ids_in([response, *objects_in(response.get("output"))], "id", "container_id")
            )

    @staticmethod
    def error_in(event: Object) -> Object:
        response = event if _has_failed(event) else event.get("response")
        if type(response) is dict:  # it echoes the prompt, which must go no further
            return {"error": response.get("error") or {"message": "the response failed without detail"}}
        if holds_error(event):
            return {"error": event["error"]}
        if "type" not in event:
            return event
        return {"error": {field: event.get(field) for field in ("message", "code", "param")}}

    @staticmethod
    def error_body(error: OwnError) -> Object:
        # The documented frame is flat, but the Python SDK raises only on a nested `error`.
        fields = error.fields()
        return {**fields, "type": "error", "sequence_number": 0, "error": fields}


def _tools_declared_in(item: Object) -> list[Object]:
    match item.get("type"):
        case "additional_tools" | "tool_search_output":
            return objects_in(item.get("tools"))
        case "configuration_update":
            change = object_at(item, "tools")
            return objects_in(change.get("add")) + objects_in(change.get("replace"))
    return []


def _state_of_tool(tool: Object) -> Iterator[str]:
    """Any id in a tool's settings, so that a new tool is covered. Connectors are the same for everyone."""
    fields = [field for field in tool if field.endswith(("_id", "_ids")) and field != "connector_id"]
    return ids_in([tool], "container", *fields)


def _runs_at_provider(tool: Object) -> bool:
    if tool.get("type") == "namespace":
        return any(it.get("type", "function") not in _CLIENT_TOOLS for it in objects_in(tool.get("tools")))
    if tool.get("type") == "shell":  # it is hosted only if it is given a container
        return object_at(tool, "environment").get("type") not in ("local", None)
    return tool.get("type", "function") not in _CLIENT_TOOLS and tool.get("execution") != "client"


def _is_reference(item: Object) -> bool:
    """Whether an input item is only the id of one that the provider has stored."""
    if item.get("type") == "reasoning":
        return not (item.get("encrypted_content") or item.get("content"))
    return item.get("type") in ("item_reference", None) and item.keys() <= {"type", "id"}


def _has_failed(response: object) -> bool:
    return type(response) is dict and response.get("status") == "failed"


def _is_empty(item: object) -> bool:
    return type(item) is dict and item.get("type") in ("message", "reasoning") and not item.get("content")
