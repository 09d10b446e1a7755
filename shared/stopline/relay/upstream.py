"""An upstream as the config describes it, and the relay's defaults."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

BUILT_IN = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
HOLD_SECONDS = 10.0
HOLD_ALL = math.inf
LONGEST_HOLD_SECONDS = 86400.0
SILENCE_SECONDS = 600.0  # by default, the longest wait for any byte
STALL_SECONDS = 1800.0  # and for content while keep-alives arrive: models have thought for twelve minutes
WHOLE_ANSWER_SECONDS = 3600.0  # and for an answer that is not streamed: Anthropic works for that long
RETRIES = 2
MAX_REQUESTS = 10_000
MAX_BUFFERED_BYTES = 1 << 30  # of request bodies that a retry may still need, and of held responses


@dataclass(frozen=True, slots=True)
class StoredKey:
    name: str  # of its variable or file, which is all that any output shows
    value: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Upstream:
    name: str
    url: str
    fallback: tuple[str, ...] = ()
    keys: tuple[StoredKey, ...] = ()
    key_header: str | None = None  # by default, the one that the wire's own vendor reads
    allow_paths: re.Pattern[str] | None = None  # what stored keys serve besides inference
    model: str | None = None  # when this upstream is a fallback, replaces a model that `models` lacks
    models: Mapping[str, str] = field(default_factory=dict)
    proxy: str | None = field(default=None, repr=False)
    hold: float | None = None  # None stands for the default, here and in the next
    stall: float | None = None
    first_content: float = math.inf
    retries: int = RETRIES
