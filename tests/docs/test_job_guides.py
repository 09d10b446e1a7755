"""The guides to CI and to Python, run as a reader would run them."""

import re
import subprocess
import sys

import pytest

from tests.support.agents import launch
from tests.support.jobs import write_tool
from tests.support.programs import PATH, ROOT, program

pytestmark = pytest.mark.slow


def code(page, language):
    """Up to the part on the Agent SDK, which its own tests run."""
    text = re.split(r"(?m)^## .*Agent SDK", (ROOT / "docs" / page).read_text())[0]
    return "\n".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", text))


def test_the_ci_guide_gets_its_jobs_finished(simulator, tmp_path):
    program("claude")
    env = {"PATH": PATH, "SIMULATOR": simulator.origin, "TMPDIR": str(tmp_path), "DISABLE_AUTOUPDATER": "1"}
    script = ["bash", "-e", "-c", code("guides/ci.md", "sh")]
    done = subprocess.run(script, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"exit code (\d+)", done.stdout) == ["1", "69"]
    assert re.findall(r"claude (\w+) after \S+, (\d) attempt", done.stderr) == [
        ("succeeded", "2"),
        ("succeeded", "2"),
        ("failed", "4"),
        ("failed", "1"),
        ("succeeded", "1"),
    ]


def test_the_python_examples_run(simulator, tmp_path):
    job = launch("claude", simulator.url("job-3"), tmp_path)
    write_tool(job.cwd)
    script = [sys.executable, "-c", code("guides/python.md", "python") + code("python.md", "python")]
    printed = subprocess.check_output(script, env=job.env, cwd=job.cwd, text=True).splitlines()
    assert printed[:7] == [
        "The answer is 42.",
        "3 tool calls, 4200 tokens",
        *(f"Bash: sh ./tool.sh {step} (succeeded)" for step in (1, 2, 3)),
        "api.py succeeded",
        "models.py succeeded",
    ]
