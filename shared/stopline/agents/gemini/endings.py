"""The endings that Gemini CLI reports as a success although the job is not done (checked against 0.72.0)."""

from stopline.agents.dialect import LongText
from stopline.patterns import compiled
from stopline.runs import observations as seen

# Finish reasons by which a filter ends an answer. Any other that we don't know is no proper ending either.
FILTERS = r"(?:IMAGE_)?(?:SAFETY|RECITATION|PROHIBITED_CONTENT)|BLOCKLIST|SPII|LANGUAGE|MODEL_ARMOR"
# A request that overflows the context is dropped in the same silence as one that a hook stops.
# The smallest context is 256,000 tokens, at four characters each, and an `@path` can bring in any amount.
LONGEST_SAFE_PROMPT = 1_000_000
INCLUSION = r"(?<!\S)@[^\s@]"
OVERFLOW = {
    "code": "context_length_exceeded",
    "message": "Gemini CLI dropped its request, which would have exceeded the model's context window",
}


def unfinished(finish_reason: str) -> seen.FailureReported | None:
    if finish_reason == "STOP":
        return None
    if not finish_reason:
        return seen.FailureReported({"message": "Model stream ended without a finish reason."})
    code = "content_filter" if compiled(FILTERS).fullmatch(finish_reason) else None
    message = f"the model's response ended early, with the finish reason {finish_reason[:60]}"
    return seen.FailureReported({"message": message, "code": code})


def may_overflow(prompt: str) -> bool:
    too_long = isinstance(prompt, LongText) or len(prompt) > LONGEST_SAFE_PROMPT
    return too_long or bool(compiled(INCLUSION).search(prompt))


def overflows(model: str, prompt_tokens: int, results_size: int) -> bool:
    """Gemini's own check before it sends the results of tools, at four characters a token."""
    return prompt_tokens + results_size / 4 > (256_000 if model.startswith("gemma-4") else 1 << 20)
