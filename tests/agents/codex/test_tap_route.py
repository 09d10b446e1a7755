import json

import pytest

OWN_PROVIDER = {
    ".codex/config.toml": "model_provider = 'x'\n[model_providers.x]\nbase_url = 'https://x.example'"
}


@pytest.mark.parametrize(
    ("arguments", "surroundings", "setting"),
    [
        ([], {"CODEX_API_KEY": "k"}, 'openai_base_url="tap:https://api.openai.com/v1"'),
        (["-c", "openai_base_url=https://a.example"], {}, 'openai_base_url="tap:https://a.example"'),
        ([], {"files": OWN_PROVIDER}, 'model_providers.x.base_url="tap:https://x.example"'),
        ([], {"files": {".codex/auth.json": json.dumps({"tokens": {"id_token": "t"}})}}, None),
        (["--oss"], {"CODEX_API_KEY": "k"}, None),
    ],
)
def test_codex_is_routed_by_its_own_settings(route, arguments, surroundings, setting):
    command = route("codex", "exec", *arguments, **surroundings)
    assert command.arguments == ["exec", *arguments, *(["-c", setting] if setting else [])]
