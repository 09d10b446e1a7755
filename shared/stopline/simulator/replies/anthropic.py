"""Replies on Anthropic's Messages wire."""

from stopline.json_values import Object
from stopline.simulator.errors import Vendor
from stopline.simulator.replies.base import FinishReason, Reply, RequestedCall, event_frame

_REASONS = {
    FinishReason.DONE: "end_turn",
    FinishReason.FILTERED: "refusal",
    FinishReason.OUTPUT_LIMIT: "max_tokens",
}


class MessagesReply(Reply):
    vendor = Vendor.ANTHROPIC
    keep_alive = event_frame("ping")
    _index = 0
    _called = False

    def preamble(self) -> bytes:
        return event_frame("message_start", message=self._message([], None))

    def open_text(self) -> bytes:
        return event_frame("content_block_start", index=0, content_block={"type": "text", "text": ""})

    def delta(self, text: str) -> bytes:
        return event_frame("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    def close_text(self, reason: FinishReason) -> bytes:
        self._index = 1
        return event_frame("content_block_stop", index=0)

    def call(self, call: RequestedCall) -> bytes:
        self._called = True
        delta = {"type": "input_json_delta", "partial_json": call.encoded}
        return (
            event_frame(
                "content_block_start", index=self._index, content_block=_tool_use(call) | {"input": {}}
            )
            + event_frame("content_block_delta", index=self._index, delta=delta)
            + event_frame("content_block_stop", index=self._index)
        )

    def finish(self, reason: FinishReason) -> bytes:
        delta = {"stop_reason": "tool_use" if self._called else _REASONS[reason], "stop_sequence": None}
        usage = {"output_tokens": self.tokens.output}
        return event_frame("message_delta", delta=delta, usage=usage) + event_frame("message_stop")

    def fail(self, error: Object) -> bytes:
        return event_frame("error", **error)

    def fail_with_text(self, text: str) -> bytes:
        return b"event: error\n" + super().fail_with_text(text)

    def whole(self, text: str | None, call: RequestedCall | None, reason: FinishReason) -> Object:
        content: list[Object] = [] if text is None else [{"type": "text", "text": text}]
        if call:
            return self._message([*content, _tool_use(call)], "tool_use")
        return self._message(content, _REASONS[reason])

    def _message(self, content: list[Object], stop_reason: str | None) -> Object:
        tokens = self.tokens
        usage = {
            "input_tokens": tokens.input - tokens.cache_read - tokens.cache_write,
            "output_tokens": tokens.output if stop_reason else 1,
        }
        if tokens.cache_read or tokens.cache_write:
            usage["cache_read_input_tokens"] = tokens.cache_read
            usage["cache_creation_input_tokens"] = tokens.cache_write
        return {
            "id": f"msg_{self.turn}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": usage,
        }


def _tool_use(call: RequestedCall) -> Object:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
