"""Whether the end of a failed command's stderr is a model provider's error.

The classifier takes it for granted that a provider is speaking. Here it may be curl, a compiler or a
test runner, whose "404" or "timed out" must not cost the command its own exit code.
"""

import re

from stopline.rule.classifier import classify_provider_failure
from stopline.rule.extractor import terminal_signal_from_payload
from stopline.verdict import Kind

LAST_LINES = 12

_STACK_FRAME = re.compile(r'(?m)^ +File ".*(?:\n {4}.*)*|^\s+at .*')
_TEST_FAILURE = re.compile(r"(?m)\bAssertionError\b|^(?:FAIL(?:ED)?\b|--- FAIL|not ok )")
_NOT_THE_END = re.compile(
    r"(?i)\bwarn(?:ing)?\b|\bretrying\b"
    r"|^(?:Value|Key|Lookup|Index|Name|Attribute|Syntax|Import|ModuleNotFound|FileNotFound)Error\b"
)
_MAKERS = "openai|anthropic|claude|codex|gemini|litellm|openrouter|ollama|groq|mistral|deepseek|bedrock"
_NAMES_A_PROVIDER = re.compile(
    rf"(?i)(?<![\w/.-])(?:{_MAKERS}|llm|model provider)(?:exception|(?![\w/-]|\.\w))"  # but not as a path
    rf"|\b(?:{_MAKERS}|google\.genai|langchain)[\w.]{{0,60}}(?:error|exception)\b"
    r"|\bapi\.(?:openai|anthropic)\.com|\bgenerativelanguage\.|\bopenrouter\.ai|/chat/completions"
    r"|\bAI_\w{1,30}Error\b|^\W{0,3}API Error\b|^(?:RateLimit|APIConnection\w{0,7})Error\b"
    r"|\binsufficient_quota\b|\bno auth available\b"
)
# The providers' SDKs give the status first, where other programs begin with their own name.
_NOTHING_BUT_A_REFUSAL = re.compile(
    r"(?i)(?:(?:\[?(?:api|authentication|internalserver)?error\]?|fatal|http|status|code)[: ]+){0,4}"
    r"(?:(?:40[12]|429|5\d\d)\b|rate.?limit|too many requests|overloaded\b(?! function))"
)
_GENERIC_KINDS = (Kind.UNKNOWN, Kind.INVALID_REQUEST, Kind.NETWORK, Kind.SERVER_ERROR)


def provider_error_in(stderr: str) -> str | None:
    """The part that a provider wrote, if it is plain that one did."""
    if _TEST_FAILURE.search(stderr):
        return None
    text = _STACK_FRAME.sub("", stderr.rpartition("Traceback (most recent call last):")[2])
    lines = [line for line in text.splitlines() if line.strip()]
    for at in reversed(range(len(lines))):
        if _NOT_THE_END.search(lines[at]):
            continue
        # An error object may be printed over many lines.
        words = "\n".join(lines[at:]) if lines[at].endswith(("{", "[")) else lines[at]
        if (at >= len(lines) - LAST_LINES or "\n" in words) and _is_a_providers(words):
            return words
    return None


def _is_a_providers(words: str) -> bool:
    signal = terminal_signal_from_payload(words)
    if _NAMES_A_PROVIDER.search(words) or _NOTHING_BUT_A_REFUSAL.match(words):
        return classify_provider_failure(signal).kind is not Kind.UNKNOWN
    verdict = classify_provider_failure(signal._replace(status=None))  # any server has statuses
    return verdict.evidence.firm and verdict.kind not in _GENERIC_KINDS
