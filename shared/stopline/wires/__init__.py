"""The dialects of the four provider wires, and how to tell them apart."""

from urllib.parse import unquote

from stopline.json_values import parse_json
from stopline.sse import Frame
from stopline.wires.chat import Chat
from stopline.wires.gemini import Gemini
from stopline.wires.messages import Messages
from stopline.wires.responses import Responses
from stopline.wires.wire import Wire

WIRES: tuple[type[Wire], ...] = (Chat, Messages, Responses, Gemini)


def wire_of_path(path: str) -> type[Wire] | None:
    """The wire that a POST to this path (still percent-encoded, with no query) speaks."""
    path = unquote(path).rstrip("/")
    for wire in WIRES:
        if wire.serves(path):
            return wire
    return None


def wire_of_frame(frame: Frame) -> type[Wire] | None:
    """The wire that a frame of a saved stream belongs to, if the frame shows it."""
    event = parse_json(frame.data or b"")
    if not isinstance(event, dict):
        return None
    return next((wire for wire in WIRES if wire.speaks(event)), None)
