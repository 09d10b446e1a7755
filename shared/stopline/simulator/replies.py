"""How each wire spells a model's reply. One instance writes one response."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import orjson

from stopline.json_values import Object
from stopline.simulator.errors import Vendor

_INPUT_TOKENS, _OUTPUT_TOKENS = 9, 7
_TOTAL_TOKENS = _INPUT_TOKENS + _OUTPUT_TOKENS


class Call(NamedTuple):
    """The model's request that the agent run a tool."""

    id: str
    name: str
    arguments: Object

    @property
    def encoded(self) -> str:
        return orjson.dumps(self.arguments).decode()


class Reply(ABC):
    """Ids come from the conversation's length, so the same request always gets the same bytes."""

    vendor: ClassVar[Vendor]
    content_type: ClassVar[str] = "text/event-stream"
    keep_alive: ClassVar[bytes] = b": keep-alive\n\n"

    def __init__(self, model: str, turn: int) -> None:
        self.model = model
        self.turn = turn

    def preamble(self) -> bytes:
        return b""

    def open_text(self) -> bytes:
        return b""

    @abstractmethod
    def delta(self, text: str) -> bytes: ...

    @abstractmethod
    def finish(self, refused: bool) -> bytes: ...

    @abstractmethod
    def finish_with_call(self, call: Call) -> bytes: ...

    @abstractmethod
    def fail(self, error: Object) -> bytes: ...

    @abstractmethod
    def whole(self, content: str | Call, refused: bool = False) -> Object:
        """The body of a response that is not streamed."""


def _data(value: Object) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(value)


def _event(type_: str, /, **fields: object) -> bytes:
    return b"event: %b\n%b" % (type_.encode(), _data({"type": type_, **fields}))


class MessagesReply(Reply):
    vendor = Vendor.ANTHROPIC
    keep_alive = _event("ping")

    def preamble(self) -> bytes:
        return _event("message_start", message=self._message([], None))

    def open_text(self) -> bytes:
        return _event("content_block_start", index=0, content_block={"type": "text", "text": ""})

    def delta(self, text: str) -> bytes:
        return _event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    def finish(self, refused: bool) -> bytes:
        return self._stop("refusal" if refused else "end_turn")

    def finish_with_call(self, call: Call) -> bytes:
        return (
            _event("content_block_start", index=0, content_block=self._tool_use(call) | {"input": {}})
            + _event(
                "content_block_delta",
                index=0,
                delta={"type": "input_json_delta", "partial_json": call.encoded},
            )
            + self._stop("tool_use")
        )

    def fail(self, error: Object) -> bytes:
        return _event("error", **error)

    def whole(self, content: str | Call, refused: bool = False) -> Object:
        if isinstance(content, Call):
            return self._message([self._tool_use(content)], "tool_use")
        return self._message([{"type": "text", "text": content}], "refusal" if refused else "end_turn")

    def _message(self, content: list[Object], stop_reason: str | None) -> Object:
        return {
            "id": f"msg_{self.turn}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": {"input_tokens": _INPUT_TOKENS, "output_tokens": _OUTPUT_TOKENS if stop_reason else 1},
        }

    def _tool_use(self, call: Call) -> Object:
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}

    def _stop(self, reason: str) -> bytes:
        delta = {"stop_reason": reason, "stop_sequence": None}
        return (
            _event("content_block_stop", index=0)
            + _event("message_delta", delta=delta, usage={"output_tokens": _OUTPUT_TOKENS})
            + _event("message_stop")
        )


class ChatReply(Reply):
    vendor = Vendor.OPENAI
    _USAGE: ClassVar = {
        "prompt_tokens": _INPUT_TOKENS,
        "completion_tokens": _OUTPUT_TOKENS,
        "total_tokens": _TOTAL_TOKENS,
    }

    def preamble(self) -> bytes:
        return _data(self._chunk({"role": "assistant", "content": ""}))

    def delta(self, text: str) -> bytes:
        return _data(self._chunk({"content": text}))

    def finish(self, refused: bool) -> bytes:
        return self._stop("content_filter" if refused else "stop")

    def finish_with_call(self, call: Call) -> bytes:
        return _data(self._chunk({"tool_calls": [{"index": 0, **self._tool_call(call)}]})) + self._stop(
            "tool_calls"
        )

    def fail(self, error: Object) -> bytes:
        return _data(error)

    def whole(self, content: str | Call, refused: bool = False) -> Object:
        message: Object
        if isinstance(content, Call):
            message, reason = {"content": None, "tool_calls": [self._tool_call(content)]}, "tool_calls"
        else:
            message, reason = {"content": content}, "content_filter" if refused else "stop"
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
        return self._envelope("chat.completion", choice) | {"usage": self._USAGE}

    def _envelope(self, object_: str, choice: Object) -> Object:
        return {
            "id": f"chatcmpl-{self.turn}",
            "object": object_,
            "created": 1,
            "model": self.model,
            "choices": [choice],
        }

    def _chunk(self, delta: Object, reason: str | None = None) -> Object:
        return self._envelope("chat.completion.chunk", {"index": 0, "delta": delta, "finish_reason": reason})

    def _tool_call(self, call: Call) -> Object:
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.encoded}}

    def _stop(self, reason: str) -> bytes:
        return _data(self._chunk({}, reason) | {"usage": self._USAGE}) + b"data: [DONE]\n\n"


class ResponsesReply(Reply):
    vendor = Vendor.OPENAI
    _USAGE: ClassVar = {
        "input_tokens": _INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": _OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": _TOTAL_TOKENS,
    }

    def __init__(self, model: str, turn: int) -> None:
        super().__init__(model, turn)
        self._sequence = -1
        self._sent: list[str] = []  # this wire's last frames repeat the text
        self._place = {"item_id": f"msg_{turn}", "output_index": 0, "content_index": 0}

    def preamble(self) -> bytes:
        return self._next("created", response=self._response("in_progress"))

    def open_text(self) -> bytes:
        item = self._item("") | {"status": "in_progress", "content": []}
        added = self._next("output_item.added", output_index=0, item=item)
        return added + self._next("content_part.added", **self._place, part=self._part(""))

    def delta(self, text: str) -> bytes:
        self._sent.append(text)
        return self._next("output_text.delta", **self._place, delta=text)

    def finish(self, refused: bool) -> bytes:
        text = "".join(self._sent)
        return self._next("output_text.done", **self._place, text=text) + self._stop(text, refused)

    def finish_with_call(self, call: Call) -> bytes:
        item = self._item(call) | {"status": "in_progress", "arguments": ""}
        return self._next("output_item.added", output_index=0, item=item) + self._stop(call, refused=False)

    def fail(self, error: Object) -> bytes:
        cause = {key: error["error"][key] for key in ("code", "message")}
        return self._next("failed", response=self._response("failed", error=cause))

    def whole(self, content: str | Call, refused: bool = False) -> Object:
        return self._response(
            "incomplete" if refused else "completed",
            output=[self._item(content)],
            usage=self._USAGE,
            incomplete_details={"reason": "content_filter"} if refused else None,
        )

    def _next(self, name: str, /, **fields: object) -> bytes:
        self._sequence += 1
        return _event(f"response.{name}", sequence_number=self._sequence, **fields)

    def _response(self, status: str, **fields: object) -> Object:
        return {
            "id": f"resp_{self.turn}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": status,
            "output": [],
            "error": None,
            "incomplete_details": None,
            **fields,
        }

    def _part(self, text: str) -> Object:
        return {"type": "output_text", "text": text, "annotations": []}

    def _item(self, content: str | Call) -> Object:
        if isinstance(content, Call):
            call = {"call_id": content.id, "name": content.name, "arguments": content.encoded}
            return {"id": f"fc_{self.turn}", "type": "function_call", "status": "completed", **call}
        message = {"role": "assistant", "content": [self._part(content)]}
        return {"id": f"msg_{self.turn}", "type": "message", "status": "completed", **message}

    def _stop(self, content: str | Call, refused: bool) -> bytes:
        response = self.whole(content, refused)
        done = self._next("output_item.done", output_index=0, item=response["output"][0])
        return done + self._next(response["status"], response=response)


class GeminiReply(Reply):
    vendor = Vendor.GOOGLE
    _USAGE: ClassVar = {
        "promptTokenCount": _INPUT_TOKENS,
        "candidatesTokenCount": _OUTPUT_TOKENS,
        "totalTokenCount": _TOTAL_TOKENS,
    }

    def delta(self, text: str) -> bytes:
        return self._frame(self._candidate({"text": text}))

    def finish(self, refused: bool) -> bytes:
        return self._frame(self.whole("", refused), last=True)

    def finish_with_call(self, call: Call) -> bytes:
        return self._frame(self.whole(call), last=True)

    def fail(self, error: Object) -> bytes:
        return self._frame(error, last=True)

    def whole(self, content: str | Call, refused: bool = False) -> Object:
        if isinstance(content, Call):
            return self._candidate(
                {"functionCall": {"name": content.name, "args": content.arguments}}, finishReason="STOP"
            )
        return self._candidate({"text": content}, finishReason="SAFETY" if refused else "STOP")

    def _candidate(self, part: Object, **fields: str) -> Object:
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **fields}
        return {"candidates": [candidate], "usageMetadata": self._USAGE}

    def _frame(self, value: Object, last: bool = False) -> bytes:
        return b"data: %b\r\n\r\n" % orjson.dumps(value)  # Google ends its lines with CRLF


class GeminiArrayReply(GeminiReply):
    """Without `alt=sse`, Gemini streams one indented JSON array, an element at a time."""

    content_type = "application/json"
    keep_alive = b"\n"
    _separator = b"["

    def _frame(self, value: Object, last: bool = False) -> bytes:
        before, self._separator = self._separator, b"\n,\r\n"
        return before + orjson.dumps(value, option=orjson.OPT_INDENT_2) + (b"\n]" if last else b"")
