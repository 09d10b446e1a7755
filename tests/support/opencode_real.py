"""The real OpenCode, offline, with one provider for each simulated scenario that it is given."""

import json
import re
import secrets
import subprocess

import httpx
import psutil

from tests.support.programs import PATH, eventually, program

PASSWORD = f"dummy-{secrets.token_hex(12)}"  # whoever knows it can run commands
WIRES = {"anthropic": "@ai-sdk/anthropic", "responses": "@ai-sdk/openai", "chat": "@ai-sdk/openai-compatible"}


def environment(home, providers, **config):
    """`providers` maps a provider's name to (wire, simulator URL). Its one model is `NAME/model`."""
    config |= {
        "share": "disabled",
        "enabled_providers": list(providers),
        "provider": {
            name: {
                "npm": WIRES[wire],
                "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
                "models": {"model": {"limit": {"context": 200_000, "output": 8000}}},
            }
            for name, (wire, url) in providers.items()
        },
    }
    offline = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {
        "PATH": PATH,
        "HOME": str(home),
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "npm_config_offline": "true",  # OpenCode installs its plugin package in the background
        **{f"OPENCODE_DISABLE_{feature}": "1" for feature in offline},
    }


class OpenCode:
    """`opencode serve` as a context manager, with `.url`, `.directory` and `.client`."""

    def __init__(self, folder, providers, **config):
        self.directory, home = folder / "work", folder / "home"
        self.directory.mkdir(parents=True)
        home.mkdir()
        self._log = folder / "opencode.log"
        self._environment = environment(home, providers, **config) | {"OPENCODE_SERVER_PASSWORD": PASSWORD}

    def __enter__(self):
        with self._log.open("w") as log:
            self._process = psutil.Popen(
                [program("opencode"), "serve", "--hostname", "127.0.0.1", "--port", "0"],
                cwd=self.directory,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.url = eventually(lambda: re.search(r"listening on (\S+)\n", self._log.read_text()), 120)[1]
            self.client = httpx.Client(
                base_url=self.url, auth=("opencode", PASSWORD), timeout=120, trust_env=False
            )
            self.client.get("/config/providers").raise_for_status()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in (*self._process.children(recursive=True), self._process):
            process.kill()
        self._process.wait()

    def busy_sessions(self):
        return self.client.get("/session/status").json()

    def messages(self, session):
        return self.client.get(f"/session/{session}/message").json()
