"""The dialects of the four provider wires, and how to tell them apart."""

from collections.abc import Iterator
from itertools import chain
from urllib.parse import unquote

from stopline.wires.chat import Chat
from stopline.wires.gemini import Gemini
from stopline.wires.messages import Messages
from stopline.wires.request import RequestBody, ids_in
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


def state_beside_wires(path: str, request: RequestBody) -> Iterator[str]:
    """As `Wire.named_state`, for other inference: compaction, token counting, image edits and speech."""
    if "/responses/" in path:
        yield from Responses.named_state(request)
    elif "/messages/" in path:
        yield from Messages.named_state(request)
    else:
        yield from Gemini.named_state(request)
        yield from ids_in(chain(request.objects("images"), request.objects("mask")), "file_id")
        yield from ids_in(request.objects("voice"), "id")
