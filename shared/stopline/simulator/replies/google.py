"""Replies on Google's Gemini wire."""

import orjson

from stopline.json_values import Object
from stopline.simulator.errors import Vendor
from stopline.simulator.replies.base import FinishReason, Reply, RequestedCall
from stopline.sse import encode_event

_REASONS = {
    FinishReason.DONE: "STOP",
    FinishReason.FILTERED: "SAFETY",
    FinishReason.OUTPUT_LIMIT: "MAX_TOKENS",
}


class GeminiReply(Reply):
    vendor = Vendor.GOOGLE
    _call: RequestedCall | None = None

    def delta(self, text: str) -> bytes:
        return self._frame(self._candidate([{"text": text}]))

    def call(self, call: RequestedCall) -> bytes:
        self._call = call  # it comes whole, in the frame that has the finish reason
        return b""

    def finish(self, reason: FinishReason) -> bytes:
        return self._frame(self.whole(None if self._call else "", self._call, reason), last=True)

    def fail(self, error: Object) -> bytes:
        return self._frame(error, last=True)

    def whole(self, text: str | None, call: RequestedCall | None, reason: FinishReason) -> Object:
        parts: list[Object] = [] if text is None else [{"text": text}]
        if call:
            parts.append({"functionCall": {"name": call.name, "args": call.arguments}})
        return self._candidate(parts, finishReason=_REASONS[reason])

    def _candidate(self, parts: list[Object], **fields: str) -> Object:
        tokens = self.tokens
        usage = {
            "promptTokenCount": tokens.input,
            "candidatesTokenCount": tokens.output,
            "totalTokenCount": tokens.input + tokens.output,
        } | ({"cachedContentTokenCount": tokens.cache_read} if tokens.cache_read else {})
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **fields}
        return {"candidates": [candidate], "usageMetadata": usage}

    def _frame(self, value: Object, last: bool = False) -> bytes:
        return encode_event(orjson.dumps(value), newline=b"\r\n")  # Google ends its lines with CRLF


class GeminiArrayReply(GeminiReply):
    """Without `alt=sse`, Gemini streams one indented JSON array, an element at a time."""

    content_type = "application/json"
    keep_alive = b"\n"
    _separator = b"["

    def _frame(self, value: Object, last: bool = False) -> bytes:
        before, self._separator = self._separator, b"\n,\r\n"
        return before + orjson.dumps(value, option=orjson.OPT_INDENT_2) + (b"\n]" if last else b"")
