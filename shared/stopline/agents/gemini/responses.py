"""The responses that Gemini CLI records with `--record-responses` (checked against 0.72.0).

Its events give no finish reason, and no token counts before the turn ends.
"""

from typing import NamedTuple

from stopline.agents.dialect import Event
from stopline.json_values import number_at, object_at, objects_in, text_at
from stopline.runs.record import Usage


class ModelResponse(NamedTuple):
    streamed: bool  # if not, it is a side request's, such as the choice of a model
    finish_reason: str  # empty if the stream was cut
    text: str
    has_call: bool
    usage: Usage

    @property
    def has_text(self) -> bool:
        return bool(self.text.strip())

    @property
    def complete(self) -> bool:
        """Gemini runs the calls of a response however that ends."""
        return self.streamed and (self.has_call or (self.has_text and self.finish_reason == "STOP"))


def response_in(record: Event) -> ModelResponse | None:
    if record.get("method") not in ("generateContent", "generateContentStream"):
        return None
    streamed = record["method"] == "generateContentStream"
    chunks = objects_in(record.get("response") if streamed else [record.get("response")])
    candidates = [candidate for chunk in chunks for candidate in objects_in(chunk.get("candidates"))]
    parts = [part for each in candidates for part in objects_in(object_at(each, "content").get("parts"))]
    reasons = filter(None, (text_at(candidate, "finishReason") for candidate in reversed(candidates)))
    counts = filter(None, (object_at(chunk, "usageMetadata") for chunk in reversed(chunks)))
    return ModelResponse(
        streamed,
        next(reasons, "").upper().removesuffix("FINISH_REASON_UNSPECIFIED"),
        "".join(text_at(part, "text") for part in parts if not part.get("thought")),
        any("functionCall" in part for part in parts),
        _usage(next(counts, {})),
    )


def _usage(counts: Event) -> Usage:
    def total(*names: str) -> int:
        return int(sum(number_at(counts, f"{name}TokenCount") or 0 for name in names))

    if not total("prompt", "candidates"):
        return Usage()
    return Usage(total("prompt", "toolUsePrompt"), total("candidates", "thoughts"), total("cachedContent"))


def usage_in_stats(stats: Event) -> Usage:
    """From a `result` event, whose `output_tokens` leaves out thinking."""
    total, given, cached = (
        int(number_at(stats, key) or 0) for key in ("total_tokens", "input_tokens", "cached")
    )
    output = max(total - given, int(number_at(stats, "output_tokens") or 0))
    return Usage(given, output, cached) if given or output else Usage()
