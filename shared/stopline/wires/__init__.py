"""The dialects of the four provider wires, and how to tell them apart."""

from urllib.parse import unquote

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
