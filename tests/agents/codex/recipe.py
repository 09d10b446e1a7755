"""How to start Codex against the simulator, and the labels that its recordings must get."""

from tests.support.labels import (
    AUTH,
    COMMON,
    QUOTA,
    REPORTS_RETRIES,
    UNAVAILABLE,
)

FORMS = {"text": [], "events": ["--json"]}
HELP_PAGES = [[], ["exec"], ["exec", "resume"], ["exec", "fork"], ["exec", "review"], ["review"]]
EXPECTED = {
    **COMMON,
    **REPORTS_RETRIES,
    "auth.text": AUTH,
    "usage_limit": QUOTA,
    "inband_mid": UNAVAILABLE,
}


def command(url, home, prompt, tools, retries):
    (home / ".codex").mkdir(exist_ok=True)
    limits = "" if retries else ",request_max_retries=0,stream_max_retries=0"
    settings = (
        "model_provider=mock",
        f"model_providers.mock={{name='mock',base_url='{url}/v1',env_key='MOCK_KEY',wire_api='responses'{limits}}}",
        "analytics.enabled=false",
        "check_for_update_on_startup=false",
        "features.plugins=false",
    )
    argv = ["exec", "--skip-git-repo-check", *(word for setting in settings for word in ("-c", setting))]
    return [*argv, *(["-s", "danger-full-access"] if tools else []), *prompt], {"MOCK_KEY": "dummy"}
