"""The real agents, offline: each in a scratch home, with a dummy key, against a simulator's URL."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support import opencode_real
from tests.support.programs import PATH, program

AGENTS = ("claude", "codex", "gemini", "opencode")
PROMPT = "What is the answer?"
FORMS = {
    "claude": {
        "text": [],
        "object": ["--output-format", "json"],
        "events": ["--output-format", "stream-json", "--verbose"],
    },
    "codex": {"text": [], "events": ["--json"]},
    "gemini": {"text": [], "object": ["-o", "json"], "events": ["-o", "stream-json"]},
    "opencode": {"text": [], "events": ["--format", "json"]},
}
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: Path

    def bare(self, stdin="", timeout=200):
        """Run it without stopline. If the time runs out, its `returncode` is `None`."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(self.argv, env=self.env, cwd=self.cwd, text=True, **pipes) as process:
            try:
                output = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                kill_tree(process.pid)
                return subprocess.CompletedProcess(self.argv, None, *process.communicate())
        return subprocess.CompletedProcess(self.argv, process.returncode, *output)

    def tool_runs(self):
        """How often the simulator's `tool+SCENARIO` had the default `tool.sh` run."""
        log = self.cwd / "tool.log"
        return len(log.read_text().splitlines()) if log.exists() else 0


def launch(agent, url, folder, *options, form="text", prompt=PROMPT, tools=False, retries=True):
    """`url` is a simulator's (or a relay's) base URL without `/v1`. With no `prompt`, stdin holds it.

    `tools` lets the agent run `tool.sh`; `retries=False` turns off its own retries where it can.
    """
    program(agent)
    home, work = Path(folder, "home"), Path(folder, "work")
    for needed in (home / ".gemini", home / ".codex", work):
        needed.mkdir(parents=True, exist_ok=True)
    (work / "tool.sh").write_text("echo ran >> tool.log\n")
    argv, env = _RECIPES[agent](url, home, [prompt] if prompt else [], tools, retries)
    env = {"PATH": PATH, "HOME": str(home), "TMPDIR": str(home), **env}
    return Launch([agent, *argv, *FORMS[agent][form], *options], env, work)


def kill_tree(pid):
    for process in (*psutil.Process(pid).children(recursive=True), psutil.Process(pid)):
        if psutil.pid_exists(process.pid):
            os.kill(process.pid, signal.SIGKILL)


def _claude(url, home, prompt, tools, retries):
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    if not retries:
        env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    return ["-p", *prompt, *(["--allowedTools", "Bash"] if tools else [])], env


def _codex(url, home, prompt, tools, retries):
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


def _gemini(url, home, prompt, tools, retries):
    general = GEMINI_SETTINGS["general"] | ({} if retries else {"maxAttempts": 1})
    (home / ".gemini/settings.json").write_text(json.dumps(GEMINI_SETTINGS | {"general": general}))
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    argv = ["-m", "gemini-2.5-flash", *(["--approval-mode", "yolo"] if tools else [])]
    return argv + (["-p", *prompt] if prompt else []), env


def _opencode(url, home, prompt, tools, retries):
    env = opencode_real.environment(home, {"mock": ("anthropic", url)})
    return ["run", "--title", "test", "--model", "mock/model", *prompt], env


_RECIPES = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode}
