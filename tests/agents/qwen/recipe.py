"""How to start Qwen Code against the simulator, and the labels that its recordings must get."""

import json

from tests.support.labels import AUTH, COMMON, QUOTA, UNAVAILABLE

FORMS = {"text": [], "array": ["-o", "json"], "events": ["-o", "stream-json"]}
# Recordings hold its output alone. What only its request log shows is tested on the real program.
EXPECTED = {
    **{name: label for name, label in COMMON.items() if "quota" not in name or "decoy" in name},
    **dict.fromkeys(("ok.array", "ok.partial", "truncated-x1", "child+ok")),
    **dict.fromkeys(("auth.text", "auth.array", "auth.partial", "tool+auth"), AUTH),
    **dict.fromkeys(("inband_mid", "inband_mid.partial", "refusal"), UNAVAILABLE),
    "inband_quota": QUOTA,
}
RECORDING_SECONDS = 25  # it asks again for 20 s after a cut or an empty response
SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    # These make requests of their own after each answer.
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
}


def command(url, home, prompt, tools, retries):
    (home / ".qwen").mkdir(exist_ok=True)
    model = {} if retries else {"model": {"generationConfig": {"maxRetries": 0}}}
    (home / ".qwen/settings.json").write_text(json.dumps(SETTINGS | model))
    env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "test-model"}
    return [*(["--yolo"] if tools else []), *(["-p", *prompt] if prompt else [])], env
