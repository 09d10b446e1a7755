"""How to start Claude Code against the simulator, and the labels that its recordings must get."""

from tests.support.labels import (
    COMMON,
    OVERFLOW,
    QUOTA,
    REPORTS_RETRIES,
    THROTTLED,
    TIMED_OUT,
    UNAVAILABLE,
)

FORMS = {
    "text": [],
    "object": ["--output-format", "json"],
    "events": ["--output-format", "stream-json", "--verbose"],
}
EXPECTED = {
    **COMMON,
    **REPORTS_RETRIES,
    **dict.fromkeys(("ok.object", "auth-x1", "model-x1", "child+ok", "child+quota")),
    **dict.fromkeys(("tool+ok.partial", "truncated-x1.partial")),
    "quota.object": QUOTA,
    "overflow.text": OVERFLOW,
    "inband_mid.partial": UNAVAILABLE,
    "stall.partial": TIMED_OUT,
    "usage_limit": THROTTLED,  # with an API key it drops the wait; only the tap sees that
}


def command(url, home, prompt, tools, retries):
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    if not retries:
        env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    return ["-p", *prompt, *(["--allowedTools", "Bash"] if tools else [])], env
