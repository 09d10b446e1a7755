"""What the live log, `--state` and `arun` cost on large jobs. A script stands in for Claude Code."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import stopline
from benchmarks.action import ENVIRONMENT, SESSION
from benchmarks.measuring import medians, print_table, seconds

# It writes `megabytes` of session, then makes `calls` tool calls with `pause` after each, and fails.
AGENT = f"""#!{sys.executable} -S
import json, os, sys, time
calls, megabytes, pause = map(float, os.environ["JOB"].split())
def tell(**event):
    line = json.dumps({{**event, **{SESSION!r}}}) + "\\n"
    for file in (session, sys.stdout):
        file.write(line)
        file.flush()
os.makedirs(folder := os.path.expanduser("~/.claude/projects/work"), exist_ok=True)
session = open(folder + "/{SESSION["session_id"]}.jsonl", "w")
session.write(json.dumps(dict(type="user", message=dict(content="Go"))) + "\\n")
session.write((json.dumps("some output " * 83) + "\\n") * int(megabytes * 1000))
tell(type="system", subtype="init")
for n in range(int(calls)):
    call = {{"type": "tool_use", "id": f"c{{n}}", "name": "Bash", "input": {{"command": f"make part{{n}}"}}}}
    tell(type="assistant", message=dict(id=f"m{{n}}", content=[dict(type="text", text="Next."), call]))
    tell(type="user", message=dict(content=[dict(type="tool_result", tool_use_id=f"c{{n}}", content="ok")]))
    time.sleep(pause)
tell(type="result", subtype="error_during_execution", is_error=True)
"""


def cpu_of_run(folder, job, *flags):
    """Seconds of CPU that stopline used, without those of the agent."""
    with tempfile.TemporaryDirectory() as home:
        script = "import atexit, time; atexit.register(lambda: print(str(), time.process_time()));"
        script += "from stopline_action.cli import main; main()"
        argv = [
            sys.executable,
            "-c",
            script,
            "run",
            "--result",
            "run.json",
            *flags,
            "--",
            folder / "claude",
            "-p",
            "Go",
        ]
        env = ENVIRONMENT | {"HOME": home, "JOB": job, "SOME_API_KEY": "a-secret-to-look-for"}
        done = subprocess.run(argv, env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True)
        record = json.loads(Path(home, "run.json").read_text())
        assert record["tool_counts"]["succeeded"] == int(job.split()[0]), done.stderr[-500:]
        if "--state" in flags:
            assert (
                sum(file.stat().st_size for file in Path(home).glob("state/*/*"))
                > float(job.split()[1]) * 0.99e6
            )
        return float(done.stdout.split()[-1])


def live_log(folder):
    rows = []
    for calls in (100, 1000, 10_000):
        run = partial(cpu_of_run, folder, f"{calls} 0 0")
        taken = medians({"quiet": partial(run, "--quiet"), "log": run}, rounds=3)
        rows.append((f"{calls:,}", taken["quiet"] * 1000, taken["log"] * 1000))
    print_table("The live log (stopline's CPU)", ["Tool calls", "`--quiet`, ms", "with the log, ms"], rows)


def state(folder):
    rows = []
    for calls, megabytes in ((100, 1), (100, 200), (400, 200)):
        run = partial(cpu_of_run, folder, f"{calls} {megabytes} 0.02")
        rows.append((megabytes, calls, run() * 1000, run("--state", "state") * 1000))
    columns = ["Session, MB", "Tool calls", "without, ms", "with `--state`, ms"]
    print_table("Keeping the state (stopline's CPU, one run each)", columns, rows)


def at_once():
    async def many(count):
        records = await asyncio.gather(*(stopline.arun(["sleep", "1"]) for _ in range(count)))
        assert all(record.state == "succeeded" for record in records)

    rows = []
    for count in (1, 20, 200):
        cpu = time.process_time()
        taken = seconds(partial(lambda count: asyncio.run(many(count)), count))
        rows.append((count, taken, (time.process_time() - cpu) / count * 1000))
    print_table("`arun` of `sleep 1`, many at once", ["Runs", "Seconds in all", "CPU for each, ms"], rows)


def main() -> None:
    stopline.run(["true"])  # loads it
    with tempfile.TemporaryDirectory() as name:
        (agent := Path(name, "claude")).write_text(AGENT)
        agent.chmod(0o755)
        live_log(agent.parent)
        state(agent.parent)
    at_once()


if __name__ == "__main__":
    main()
