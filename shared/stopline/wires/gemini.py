"""Gemini's generateContent, direct or on Vertex."""

import re
from collections.abc import Iterator
from itertools import chain

from stopline.json_values import Object, object_at, objects_in
from stopline.wires.request import RequestBody, ids_in
from stopline.wires.tokens import Tokens, count_at
from stopline.wires.wire import CONTENT, QUIET, OwnError, Sign, Wire, is_blank

_CACHE_FIELDS = ("cachedContent", "cached_content")  # the API takes every name in both spellings
_CONTINUATION_FIELDS = ("continuationToken", "continuation_token")
_PROMPT_FIELDS = ("contents", "content", "requests")  # the last two are those of embeddings
_RESOURCE_NAME = re.compile(
    r"[a-z][A-Za-z]*s/\S+"
)  # as in fileSearchStores/x, or projects/x/.../ragCorpora/y
_CLIENT_TOOLS = {"functionDeclarations", "function_declarations", "computerUse", "computer_use"}


class Gemini(Wire):
    name = "gemini"
    key_header = "x-goog-api-key"
    error_event = ""

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith((":generateContent", ":streamGenerateContent"))

    @staticmethod
    def runs_tools(request: RequestBody) -> bool:
        # A cache may hold tools that the request does not list, and Vertex can write its output to a bucket.
        return any(map(request.get, (*_CACHE_FIELDS, "outputConfig", "output_config"))) or any(
            tool.keys() - _CLIENT_TOOLS for tool in _tools(request)
        )

    @staticmethod
    def named_state(request: RequestBody) -> Iterator[str]:
        fields = {field: request.get(field) for field in (*_CACHE_FIELDS, *_CONTINUATION_FIELDS)}
        yield from ids_in([fields], *_CACHE_FIELDS)
        yield from _continuations(fields)
        hosted = [tool[name] for tool in _tools(request) for name in tool.keys() - _CLIENT_TOOLS]
        yield from filter(_RESOURCE_NAME.fullmatch, _texts_in(hosted))
        config = request.get("generationConfig") or request.get("generation_config")
        speech = object_at(config, "speechConfig") or object_at(config, "speech_config")
        yield from (name for name in _texts_in(speech) if name.startswith(("voice_", "voicekey_")))
        # Of all that a URI can name, only an upload to the Files API belongs to one project.
        parts = chain.from_iterable(map(request.objects, _PROMPT_FIELDS))
        uris = ids_in(parts, "fileUri", "file_uri")
        yield from (uri for uri in uris if "/files/" in f"/{uri}" and not uri.startswith("gs://"))

    def tokens(self) -> Tokens:
        return Tokens(
            count_at(self.usage, "promptTokenCount", "toolUsePromptTokenCount"),
            count_at(self.usage, "candidatesTokenCount", "thoughtsTokenCount"),
            count_at(self.usage, "cachedContentTokenCount"),
        )

    def read(self, event: Object) -> Sign:
        self.usage = event.get("usageMetadata") or self.usage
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
                if finished and "continuationToken" in candidate:
                    self.stored_ids += _continuations(candidate)
        return sign

    @staticmethod
    def error_body(error: OwnError) -> Object:
        name = "DEADLINE_EXCEEDED" if error.status == 504 else "UNAVAILABLE"
        return {"error": {"code": error.status, "message": error.message, "status": name}}


def _tools(request: RequestBody) -> list[Object]:
    """The API takes a lone tool for a list."""
    tools = request.get("tools")
    return objects_in(tools if type(tools) is list else [tools])


def _continuations(fields: Object) -> Iterator[str]:
    """A token is bytes, and the Python SDK sends it back in the other alphabet of base64."""
    return (it.replace("+", "-").replace("/", "_") for it in ids_in([fields], *_CONTINUATION_FIELDS))


def _texts_in(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if type(value := waiting.pop()) is str:
            yield value
        elif isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value


def _has_content(content: object) -> bool:
    parts = content.get("parts") if type(content) is dict else None
    if type(parts) is list:
        for part in parts:
            for field, value in part.items() if type(part) is dict else ():
                if field != "thought" and not is_blank(value):
                    return True
    return False
