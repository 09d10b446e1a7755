"""The least that each wire sends for an answer."""

import json
from typing import NamedTuple


def frame(event, named=False):
    return (f"event: {event['type']}\n" if named else "").encode() + b"data: %b\n\n" % json.dumps(
        event
    ).encode()


def named(kind, **fields):
    return frame({"type": kind, **fields}, named=True)


def choice(delta, finish=None, index=0):
    return frame({"choices": [{"index": index, "delta": delta, "finish_reason": finish}]})


def candidate(text, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **more}]}


class Frames(NamedTuple):
    preamble: bytes
    content: bytes
    ending: bytes
    ping: bytes
    overloaded: bytes

    @property
    def healthy(self):
        return self.preamble + self.content + self.ping + self.content + self.ending


OVERLOADED = {"type": "overloaded_error", "code": "server_is_overloaded", "message": "Overloaded"}
QUOTA = {"error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": "Out of credit."}}
BAD_KEY = {"error": {"code": "invalid_api_key", "message": "Incorrect API key provided."}}
FRAMES = {
    "chat": Frames(
        choice({"role": "assistant", "content": ""}),
        choice({"content": "héllo"}),
        choice({}, "stop") + b"data: [DONE]\n\n",
        b": processing\n\n" + choice({"content": ""}),
        frame({"error": OVERLOADED}),
    ),
    "messages": Frames(
        named("message_start", message={})
        + named("content_block_start", content_block={"type": "text", "text": ""}),
        named("content_block_delta", delta={"type": "text_delta", "text": "héllo"}),
        named("message_delta", delta={"stop_reason": "end_turn"}) + named("message_stop"),
        named("ping"),
        named("error", error=OVERLOADED),
    ),
    "responses": Frames(
        named("response.created", response={"error": None})
        + named("response.output_item.added", item={"type": "message", "content": []}),
        named("response.output_text.delta", delta="héllo"),
        named("response.completed", response={"error": None}),
        named("keepalive"),
        named("response.failed", response={"instructions": "a private prompt", "error": OVERLOADED}),
    ),
    "gemini": Frames(
        frame({"usageMetadata": {}}),
        frame(candidate("héllo")),
        frame(candidate("", finishReason="STOP")),
        frame(candidate("")),
        frame({"error": {"code": 503, "status": "UNAVAILABLE", "message": "The model is overloaded."}}),
    ),
}
CHAT = FRAMES["chat"]
