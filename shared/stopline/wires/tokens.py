"""What a response used, with one meaning on every wire."""

import re
from typing import NamedTuple

from stopline.json_values import parse_json

_USAGE = re.compile(rb'"usage(?:Metadata)?"\s*:\s*(\{(?:[^{}]|\{[^{}]*\})*\})')


class Tokens(NamedTuple):
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0  # reasoning included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


def count_at(usage: object, *fields: str) -> int:
    """The sum of those fields that hold a count."""
    total = 0
    if type(usage) is dict:
        for field in fields:
            if type(found := usage.get(field)) is int and 0 < found < 1e10:
                total += found
    return total


def openai_tokens(usage: object) -> Tokens:
    """Chat and embeddings say `prompt` and `completion`; Responses and images, `input` and `output`."""
    if type(usage) is not dict:
        return Tokens()
    sent, made = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    details = usage.get(f"{sent}_tokens_details")
    return Tokens(
        count_at(usage, f"{sent}_tokens"),
        count_at(usage, f"{made}_tokens"),
        count_at(details, "cached_tokens"),
        count_at(details, "cache_write_tokens"),
    )


def tokens_at_end(tail: bytes) -> Tokens:
    """From the last bytes of a body that is too large to parse for this alone: embeddings, or an image."""
    found = _USAGE.search(tail)
    usage = found and parse_json(found[1])
    return Tokens(count) if (count := count_at(usage, "promptTokenCount")) else openai_tokens(usage)
