"""How to start Gemini CLI against the simulator, and the labels that its recordings must get."""

import json

from tests.support.labels import (
    AUTH,
    COMMON,
    QUOTA,
    REPORTS_RETRIES,
    UNAVAILABLE,
)

FORMS = {"text": [], "object": ["-o", "json"], "events": ["-o", "stream-json"]}
EXPECTED = {
    **COMMON,
    **REPORTS_RETRIES,
    **dict.fromkeys(("ok.object", "truncated-x1")),
    **dict.fromkeys(("truncated.text", "truncated.object"), UNAVAILABLE),
    "quota.object": QUOTA,
    "auth.text": AUTH,
    "usage_limit": QUOTA,
}
RECORDING_SECONDS = 25  # its retries are five seconds and more apart
SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def command(url, home, prompt, tools, retries):
    (home / ".gemini").mkdir(exist_ok=True)
    general = SETTINGS["general"] | ({} if retries else {"maxAttempts": 1})
    (home / ".gemini/settings.json").write_text(json.dumps(SETTINGS | {"general": general}))
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    argv = ["-m", "gemini-2.5-flash", *(["--approval-mode", "yolo"] if tools else [])]
    return argv + (["-p", *prompt] if prompt else []), env
