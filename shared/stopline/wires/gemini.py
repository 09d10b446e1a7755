"""Gemini's generateContent, direct or on Vertex."""

import re
from urllib.parse import quote

from stopline.json_values import Object, objects_in
from stopline.wires.wire import CONTENT, QUIET, OwnError, Sign, Wire

_CLIENT_TOOLS = {"functionDeclarations", "function_declarations", "computerUse", "computer_use"}


class Gemini(Wire):
    name = "gemini"
    key_header = "x-goog-api-key"
    error_event = b""

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith((":generateContent", ":streamGenerateContent"))

    @staticmethod
    def runs_tools(request: Object) -> bool:
        # A cache may hold tools that the request does not list, and the API takes a lone tool for a list.
        tools = request.get("tools")
        return any(map(request.get, ("cachedContent", "cached_content"))) or any(
            tool.keys() - _CLIENT_TOOLS for tool in objects_in(tools if type(tools) is list else [tools])
        )

    def read(self, event: Object) -> Sign:
        candidates = event.get("candidates")
        if not candidates or type(candidates) is not list:
            if type(event.get("response")) is dict:  # Code Assist wraps each event
                return self.read({**event["response"], "response": None})
            feedback = event.get("promptFeedback")
            if type(feedback) is dict and feedback.get("blockReason"):
                self.whole = True
                return CONTENT
            return QUIET
        sign = QUIET
        for candidate in candidates:
            if type(candidate) is not dict:
                continue
            finished = candidate.get("finishReason") not in (None, "", "FINISH_REASON_UNSPECIFIED")
            if finished or _has_content(candidate.get("content")):
                sign = CONTENT
                self._note_choice(candidate.get("index"), finished)
        return sign

    @staticmethod
    def error_body(error: OwnError) -> Object:
        name = "DEADLINE_EXCEEDED" if error.status == 504 else "UNAVAILABLE"
        return {"error": {"code": error.status, "message": error.message, "status": name}}

    @staticmethod
    def with_model(path: str, body: bytes, model: str) -> tuple[str, bytes] | None:
        name = quote(model.removeprefix("models/"), safe="")
        path, found = re.subn(r"/models/[^/]+(?=(?::|%3[Aa])\w+/?$)", f"/models/{name}", path)
        return (path, body) if found else None


def _has_content(content: object) -> bool:
    parts = content.get("parts") if type(content) is dict else None
    if type(parts) is list:
        for part in parts:
            if type(part) is dict and any(part.values()):
                return True
    return False
