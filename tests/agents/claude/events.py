"""Claude Code's events, cut down to the fields that a test needs."""


def system(subtype, **fields):
    return {"type": "system", "subtype": subtype, **fields}


def result(text, **fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": text, **fields}


def says(*blocks, stop_reason=None, **message):
    return {"type": "assistant", "message": {"content": list(blocks), "stop_reason": stop_reason, **message}}


def text(words):
    return {"type": "text", "text": words}


def calls(name, arguments=None, outcome=None, **fields):
    """A call and its result. `fields` are those of the result's event."""
    block = {"type": "tool_result", "tool_use_id": "call", **(outcome or {})}
    call = says({"type": "tool_use", "id": "call", "name": name, "input": arguments or {}})
    return call, {"type": "user", "message": {"content": [block]}, **fields}


def frame(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}}


INIT = system("init", session_id="s")
START = frame("message_start")
END = frame("message_delta", delta={"stop_reason": "end_turn"})
STOP = frame("message_stop")
TEXT = text("Done.")
