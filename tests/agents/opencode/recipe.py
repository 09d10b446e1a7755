"""How to start OpenCode against the simulator, and the labels that its recordings must get."""

from tests.support import opencode_real
from tests.support.labels import (
    AUTH,
    COMMON,
)

FORMS = {"text": [], "events": ["--format", "json"]}
HELP_PAGES = [["run"]]
EXPECTED = {**COMMON, "auth.text": AUTH, "truncated-x1": None, "child+quota": None}
RECORDED_LINES = 12  # it asks for a cut stream again without end


def command(url, home, prompt, tools, retries):
    env = opencode_real.environment(home, {"mock": ("anthropic", url)})
    return ["run", "--title", "test", "--model", "mock/model", *prompt], env
