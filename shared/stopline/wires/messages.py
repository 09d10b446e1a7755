"""Anthropic Messages, direct or on Vertex."""

from stopline.json_values import Object, objects_in
from stopline.wires.wire import CONTENT, ERROR, QUIET, OwnError, Sign, Wire

# Anthropic defines these tools but the caller runs them. Versions follow the name.
_CLIENT_TOOLS = ("custom", "bash_", "computer_", "memory_", "text_editor_")


class Messages(Wire):
    name = "messages"
    key_header = "x-api-key"
    overloaded_status = 529
    typed_events = True

    @staticmethod
    def serves(path: str) -> bool:
        if path.endswith((":rawPredict", ":streamRawPredict")):
            return "/publishers/anthropic/" in path
        # OpenAI's threads also have a `messages` path, and a replay there would post twice.
        return path.endswith("/messages") and "/threads/" not in path

    @staticmethod
    def runs_tools(request: Object) -> bool:
        tools = objects_in(request.get("tools"))
        return bool(request.get("mcp_servers")) or any(
            not str(tool.get("type") or "custom").startswith(_CLIENT_TOOLS) for tool in tools
        )

    def read(self, event: Object) -> Sign:
        match event.get("type"):
            case "content_block_delta":
                return CONTENT
            case "ping" | "message_start":
                return QUIET
            case "content_block_start" if _is_blank(event.get("content_block")):
                return QUIET
            case "message_stop":
                self.whole = True
            case "error":
                return ERROR
        return CONTENT

    @staticmethod
    def error_body(error: OwnError) -> Object:
        return {"type": "error", "error": {"type": "api_error", "message": error.message}}


def _is_blank(block: object) -> bool:
    return type(block) is dict and block.get("type") in ("text", "thinking") and not block.get(block["type"])
