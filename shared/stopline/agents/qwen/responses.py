"""What one entry of Qwen Code's request log says. It is in OpenAI's format, whatever the provider."""

from typing import NamedTuple

from stopline.json_values import Object, number_at, object_at, objects_in, text_at
from stopline.patterns import compiled
from stopline.runs.record import Usage

ROOT_PROMPT = "########"  # a prompt's id is SESSION########N, or SESSION#SUBAGENT#N


class LoggedRequest(NamedTuple):
    of_root: bool
    model: str
    error: str  # empty if a response came
    finish_reason: str  # "stop" also after a cut, which Qwen notices itself, and after any tool result
    has_content: bool
    usage: Usage
    at_limit: bool  # it has as many tokens as the request allowed


def logged_request(entry: Object) -> LoggedRequest:
    response = object_at(entry, "response")
    choice = next(iter(objects_in(response.get("choices"))), {})
    message, usage = object_at(choice, "message"), object_at(response, "usage")
    cached = number_at(object_at(usage, "prompt_tokens_details"), "cached_tokens")
    request = object_at(entry, "request")
    limit = number_at(request, "max_tokens") or number_at(request, "max_completion_tokens")
    return LoggedRequest(
        at_limit=0 < (limit or 0) <= (number_at(usage, "completion_tokens") or 0),
        of_root=ROOT_PROMPT in text_at(entry.get("context"), "promptId"),
        model=text_at(response, "model") or text_at(request, "model"),
        error=text_at(entry.get("error"), "message"),
        finish_reason=text_at(choice, "finish_reason"),
        has_content=bool(text_at(message, "content").strip() or message.get("tool_calls")),
        usage=usage_of(usage, "prompt_tokens", "completion_tokens", cached),
    )


def usage_of(usage: Object, input_key: str, output_key: str, cached: float | None) -> Usage:
    """Qwen writes 0 where the provider gave no figures. Gemini's reasoning is only in the total."""
    taken, given = (int(number_at(usage, key) or 0) for key in (input_key, output_key))
    given = max(given, int(number_at(usage, "total_tokens") or 0) - taken)
    return Usage(taken, given, None if cached is None else int(cached)) if taken or given else Usage()


def status_in(error: str) -> int | None:
    """The SDKs that Qwen uses begin an error's message with its status."""
    return int(found[1]) if (found := compiled(r"([45]\d\d) ").match(error)) else None
