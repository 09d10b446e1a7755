"""The tool that the simulator's `job-N` has an agent run, and the count of its runs."""

from collections import Counter
from pathlib import Path


def write_tool(folder, then=""):
    """Put `tool.sh` in the agent's working folder. `then` is more shell, in which `$1` is the step."""
    Path(folder, "tool.sh").write_text(f"echo ran $1 >> tool.log\n{then}\n")


def step_runs(folder):
    """How often each step's tool ran, as {step: runs}. Compare it with `once_each(N)`."""
    log = Path(folder, "tool.log")
    words = log.read_text().split() if log.exists() else []
    return dict(Counter(int(word) for word in words if word.isdigit()))


def once_each(steps):
    return dict.fromkeys(range(1, steps + 1), 1)
