"""What the action costs: its start, and passing output through or explaining it."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import medians, print_table, seconds

STOPLINE = str(Path(sys.executable).with_name("stopline"))
BASELINE = "python -c 'import asyncio, click, orjson'"
# An installed package has its bytecode, so the warm-up must be able to write it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
SIZES = (20, 200)  # MB
SESSION = {"session_id": "7c0a61f2-4a0e-4b52-9d1c-53f0c2a8e6b4", "parent_tool_use_id": None}
DATED = {"timestamp": "2027-01-01T06:24:33.878Z"}


def words(count):
    return " ".join(
        random.choices(["def", "return", "naïve", '"key":', "self.value\n", "42", "import"], k=count)
    )


def claude_delta():
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": words(3)}}
    return [{"type": "stream_event", "event": delta, **SESSION, "uuid": SESSION["session_id"], **DATED}]


def claude_tool():
    call = {"type": "tool_use", "id": "call", "name": "Read", "input": {"file_path": "a.py"}}
    result = {"type": "tool_result", "tool_use_id": "call", "content": words(random.randrange(2000))}
    return [
        {"type": "assistant", "message": {"content": [{"type": "text", "text": words(30)}, call]}, **SESSION},
        {"type": "user", "message": {"content": [result]}, **SESSION},
    ]


def codex_tool():
    item = {"id": "item_1", "type": "command_execution", "command": "cat a.py"}
    done = {**item, "aggregated_output": words(random.randrange(2000))}
    return [{"type": "item.started", "item": item}, {"type": "item.completed", "item": done}]


def gemini_delta():
    return [{"type": "message", **DATED, "role": "assistant", "content": words(12), "delta": True}]


CLAUDE = {"type": "system", "subtype": "init", **SESSION}
LOGS = {  # the agent, its first event, and a maker of more
    "plain text": ("text", {}, None),
    "Claude Code, tools and messages": ("claude", CLAUDE, claude_tool),
    "Claude Code, nothing but deltas": ("claude", CLAUDE, claude_delta),
    "Codex, commands": ("codex", {"type": "turn.started"}, codex_tool),
    "Gemini CLI, nothing but deltas": ("gemini", {"type": "init", **DATED}, gemini_delta),
}


def write_log(path, first, more, megabytes):
    def lines(events):
        return "".join(
            json.dumps(event, ensure_ascii=False, separators=(",", ":")) + "\n" for event in events
        )

    block = "".join(lines(more()) if more else words(60) for _ in range(200)).encode()
    with path.open("wb") as file:
        file.write(lines([first]).encode())
        while file.tell() < megabytes * 1e6:
            file.write(block)


def run(argv, stdin=b""):
    subprocess.run(argv, input=stdin, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def start_up():
    commands = {
        BASELINE: partial(run, [sys.executable, "-c", "import asyncio, click, orjson"]),
        "stopline run -- true": partial(run, [STOPLINE, "run", "--", "true"]),
        "stopline --help": partial(run, [STOPLINE, "--help"]),
        "stopline classify": partial(
            run, [STOPLINE, "classify"], b'{"error": {"code": "insufficient_quota"}}'
        ),
    }
    taken = medians({name: partial(seconds, command) for name, command in commands.items()}, rounds=31)
    rows = [
        (f"`{name}`", time * 1000, time / taken[BASELINE], "≤ 1.5" if name.endswith("true") else "")
        for name, time in taken.items()
    ]
    print_table("Starting the action", ["Command", "ms", "× the imports alone", "Goal"], rows)  # noqa: RUF001


def drained(argv, peaks):
    """Seconds until its output has been read. Its peak memory, in MB, goes to `peaks`."""
    started = time.perf_counter()
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, env=ENVIRONMENT, bufsize=0, **streams) as process:
        while process.stdout.read(1 << 20):
            pass
        usage = os.wait4(process.pid, 0)[2]
    peaks.append(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
    return time.perf_counter() - started


def throughput(folder):
    rows = []
    for name, (agent, first, more) in LOGS.items():
        for size in SIZES:
            write_log(log := folder / "log", first, more, size)
            commands = {"run": ["run", "--agent", agent, "--", "cat", log], "explain": ["explain", log]}
            peaks = {way: [] for way in commands}
            taken = medians(
                {way: partial(drained, [STOPLINE, *commands[way]], peaks[way]) for way in commands}, 3
            )
            figures = [(log.stat().st_size / 1e6 / taken[way], round(max(peaks[way]))) for way in commands]
            rows.append((name, size, *figures[0], *figures[1]))
    columns = ["Output", "MB", "`run`, MB/s", "peak MB", "`explain`, MB/s", "peak MB"]
    print_table("Reading output, start-up included (goal: 100 MB/s in flat memory)", columns, rows)


def main() -> None:
    start_up()
    with tempfile.TemporaryDirectory() as folder:
        throughput(Path(folder))


if __name__ == "__main__":
    main()
