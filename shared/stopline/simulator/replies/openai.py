"""Replies on OpenAI's two wires, Chat Completions and Responses."""

from stopline.json_values import Object
from stopline.simulator.errors import Vendor
from stopline.simulator.replies.base import (
    FinishReason,
    Reply,
    RequestedCall,
    TokenCounts,
    data_frame,
    event_frame,
)

_CHAT_REASONS = {
    FinishReason.DONE: "stop",
    FinishReason.FILTERED: "content_filter",
    FinishReason.OUTPUT_LIMIT: "length",
}
_INCOMPLETE_REASONS = {
    FinishReason.FILTERED: "content_filter",
    FinishReason.OUTPUT_LIMIT: "max_output_tokens",
}


class ChatReply(Reply):
    vendor = Vendor.OPENAI
    _called = False

    def preamble(self) -> bytes:
        return data_frame(self._chunk({"role": "assistant", "content": ""}))

    def delta(self, text: str) -> bytes:
        return data_frame(self._chunk({"content": text}))

    def call(self, call: RequestedCall) -> bytes:
        self._called = True
        return data_frame(self._chunk({"tool_calls": [{"index": 0, **self._tool_call(call)}]}))

    def finish(self, reason: FinishReason) -> bytes:
        last = self._chunk({}, "tool_calls" if self._called else _CHAT_REASONS[reason])
        return data_frame(last | {"usage": self._usage()}) + b"data: [DONE]\n\n"

    def fail(self, error: Object) -> bytes:
        return data_frame(error)

    def whole(self, text: str | None, call: RequestedCall | None, reason: FinishReason) -> Object:
        message: Object = {"role": "assistant", "content": text}
        if call:
            message["tool_calls"] = [self._tool_call(call)]
        finish_reason = "tool_calls" if call else _CHAT_REASONS[reason]
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        return self._envelope("chat.completion", choice) | {"usage": self._usage()}

    def _usage(self) -> Object:
        tokens = self.tokens
        return {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
        } | ({"prompt_tokens_details": {"cached_tokens": tokens.cache_read}} if tokens.cache_read else {})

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

    def _tool_call(self, call: RequestedCall) -> Object:
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.encoded}}


class ResponsesReply(Reply):
    vendor = Vendor.OPENAI

    def __init__(self, model: str, turn: int, tokens: TokenCounts) -> None:
        super().__init__(model, turn, tokens)
        self._sequence = -1
        self._sent: list[str] = []  # this wire's last frames repeat the text and the items
        self._items: list[Object] = []
        self._place = {"item_id": f"msg_{turn}", "output_index": 0, "content_index": 0}

    def preamble(self) -> bytes:
        return self._next("created", response=self._response("in_progress"))

    def open_text(self) -> bytes:
        item = self._text_item("") | {"status": "in_progress", "content": []}
        added = self._next("output_item.added", output_index=0, item=item)
        return added + self._next("content_part.added", **self._place, part=self._part(""))

    def delta(self, text: str) -> bytes:
        self._sent.append(text)
        return self._next("output_text.delta", **self._place, delta=text)

    def close_text(self, reason: FinishReason) -> bytes:
        text = "".join(self._sent)
        done = self._next("output_text.done", **self._place, text=text)
        return done + self._item_done(self._text_item(text, reason))

    def call(self, call: RequestedCall) -> bytes:
        item = self._call_item(call)
        begun = item | {"status": "in_progress", "arguments": ""}
        return self._next("output_item.added", output_index=len(self._items), item=begun) + self._item_done(
            item
        )

    def finish(self, reason: FinishReason) -> bytes:
        response = self._ended(self._items, reason)
        return self._next(response["status"], response=response)

    def fail(self, error: Object) -> bytes:
        cause = {key: error["error"][key] for key in ("code", "message")}
        return self._next("failed", response=self._response("failed", error=cause))

    def whole(self, text: str | None, call: RequestedCall | None, reason: FinishReason) -> Object:
        items = [] if text is None else [self._text_item(text, reason)]
        return self._ended([*items, self._call_item(call)] if call else items, reason)

    def _ended(self, items: list[Object], reason: FinishReason) -> Object:
        tokens, incomplete = self.tokens, _INCOMPLETE_REASONS.get(reason)
        return self._response(
            "incomplete" if incomplete else "completed",
            output=items,
            usage={
                "input_tokens": tokens.input,
                "input_tokens_details": {"cached_tokens": tokens.cache_read},
                "output_tokens": tokens.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": tokens.input + tokens.output,
            },
            incomplete_details={"reason": incomplete} if incomplete else None,
        )

    def _next(self, name: str, /, **fields: object) -> bytes:
        self._sequence += 1
        return event_frame(f"response.{name}", sequence_number=self._sequence, **fields)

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

    def _text_item(self, text: str, reason: FinishReason = FinishReason.DONE) -> Object:
        status = "incomplete" if reason is FinishReason.OUTPUT_LIMIT else "completed"
        message = {"role": "assistant", "content": [self._part(text)]}
        return {"id": f"msg_{self.turn}", "type": "message", "status": status, **message}

    def _call_item(self, call: RequestedCall) -> Object:
        fields = {"call_id": call.id, "name": call.name, "arguments": call.encoded}
        return {"id": f"fc_{self.turn}", "type": "function_call", "status": "completed", **fields}

    def _item_done(self, item: Object) -> bytes:
        self._items.append(item)
        return self._next("output_item.done", output_index=len(self._items) - 1, item=item)
