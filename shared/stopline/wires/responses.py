"""OpenAI Responses."""

from stopline.json_values import Object, objects_in
from stopline.wires.wire import CONTENT, ERROR, QUIET, OwnError, Sign, Wire, holds_error

_CLIENT_TOOLS = (
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "computer",
    "computer_use_preview",
)


class Responses(Wire):
    name = "responses"
    typed_events = True

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith("/responses")

    @staticmethod
    def runs_tools(request: Object) -> bool:
        # A background response keeps running without us, a conversation would get the input twice,
        # and a stored prompt may bring tools that the request does not list.
        return any(request.get(field) for field in ("background", "conversation", "prompt")) or any(
            tool.get("type", "function") not in _CLIENT_TOOLS and tool.get("execution") != "client"
            for tool in objects_in(request.get("tools"))
        )

    def read(self, event: Object) -> Sign:
        match event.get("type"):
            case "response.output_text.delta":
                return CONTENT
            case "response.created" | "response.in_progress" | "response.queued" | "keepalive" | "ping":
                return QUIET
            case "response.output_item.added" if _is_blank(event.get("item")):
                return QUIET
            case "response.content_part.added" | "response.reasoning_summary_part.added":
                return QUIET
            case "response.completed" | "response.incomplete" | "response.done":  # the last: OpenRouter
                if _has_failed(event.get("response")):
                    return ERROR
                self.whole = True
            case None if _has_failed(event):  # not a stream
                return ERROR
            case "response.failed" | "response.error" | "error":
                return ERROR
        return CONTENT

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


def _has_failed(response: object) -> bool:
    return type(response) is dict and response.get("status") == "failed"


def _is_blank(item: object) -> bool:
    return type(item) is dict and item.get("type") in ("message", "reasoning") and not item.get("content")
