"""`python -m tests.soak [MINUTES]`: one gateway under runs, streams, cancels, disconnects and faults at once.

It fails if an outcome differs from the fault that was injected, or if the gateway ends with more memory,
descriptors, tasks or children than it had after its warm-up.
"""

import asyncio
import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil

from tests.support.gateway import TOKEN, Gateway, bearer
from tests.support.opencode_real import PASSWORD, OpenCode
from tests.support.programs import processes_in
from tests.support.relay import PATHS, REQUEST, built_ins_at
from tests.support.simulator import Simulator

# agent: the label that its runs must get. OpenCode's agents are named after their scenario.
OPENCODE = {
    "ok": None,
    "decoy_quota": None,
    "auth": "provider-auth",
    "payment": "provider-quota-exceeded",
    "usage_limit": "provider-quota-exceeded",
    "model": "model-not-found",
    "overflow": "context-overflow",
    "refusal": "provider-rejected-request",
    "truncated": "provider-unavailable",
    "empty": "provider-unavailable",
    "stall": "cancelled",
}
COMMANDS = {
    "echoes": ("cat", None),
    "floods": ("head -c 3000000 /dev/urandom", None),
    "daemonizes": ("setsid sleep 600 >/dev/null 2>&1 & cat", None),
    "fails": ("cat >&2; exit 9", "agent-failed"),
    "hangs": ("setsid sleep 600 & sleep 600", "cancelled"),
    "overruns": ("sleep 600", "timed-out"),
}
LABELS = OPENCODE | {name: label for name, (_, label) in COMMANDS.items()}
# scenario: what the relay's caller must see
STREAMS = {
    "tokens-50-2": "whole",
    "tokens-500": "whole",
    "decoy_json": "whole",
    "overloaded": "provider-unavailable",
    "inband_first": "provider-unavailable",
    "quota": "provider-quota-exceeded",
    "auth": "provider-auth",
    "truncated": "broken",
    "reset": "broken",
    "inband_mid": "broken",
    "stall": "broken",
    "pings": "left",
}
MEMORY_SLACK = 1.15  # SQLite's page cache and the allocator's arenas settle slowly


def config(simulator, opencode):
    text = f'retention = "2m"\n[relay]\nstall = "5s"\n{built_ins_at(simulator.origin)}'
    for name in OPENCODE:
        text += f'[agents.{name}]\nopencode = "{opencode.url}"\nmodel = "{name}/model"\nattempts = 2\n'
        text += "hold = 0\n"  # each run must get its own outcome
    for name, (script, label) in COMMANDS.items():
        text += f'[agents.{name}]\ncommand = ["sh", "-c", "{script}"]\n'
        text += 'deadline = "500ms"\n' if label == "timed-out" else ""
    return text


class Load:
    def __init__(self, http):
        self.http = http
        self.random = random.Random(0)
        self.totals = Counter()
        self.wrong = []

    def check(self, what, got, expected):
        self.totals[what.partition(" ")[0]] += 1
        if got != expected:
            self.wrong.append(f"{what}: {got}, not {expected}")

    async def a_run(self, agents):
        agent = self.random.choice(agents)
        async with self.http.post("/v1/runs", json={"agent": agent, "prompt": "Hello"}) as response:
            path = f"/v1/runs/{(await response.json())['id']}"
        if LABELS[agent] == "cancelled":
            await asyncio.sleep(self.random.random())
            async with self.http.post(f"{path}/cancel"):
                self.totals["cancels"] += 1
        async with self.http.get(f"{path}/events") as response:
            await response.read()
        async with self.http.get(path) as response:
            record = await response.json()
        failure = record["failure"]
        self.check(f"runs of {agent} ({failure})", failure and failure["label"], LABELS[agent])

    async def a_stream(self):
        scenario, wire = self.random.choice(list(STREAMS)), self.random.choice(list(PATHS))
        async with self.http.post(f"/relay/openai/s/{scenario}/soak{PATHS[wire]}", json=REQUEST) as response:
            try:
                if STREAMS[scenario] == "left":
                    got = await response.content.readany() and "left"
                    self.totals["disconnects"] += 1
                else:
                    await response.read()
                    got = response.headers.get("x-stopline-label", "whole")
            except aiohttp.ClientError:
                got = "broken"
        self.check(f"streams of {scenario} on {wire}", got, STREAMS[scenario])

    async def a_subscriber(self):
        """Listens, or only holds the connection, and then leaves without a word."""
        async with self.http.get("/v1/events") as response:
            await asyncio.sleep(self.random.random() * 3)
            ids = [
                int(n) for n in re.findall(rb"^id: (\d+)\n", await response.content.readany(), re.MULTILINE)
            ]
        self.totals["disconnects"] += 1
        self.check("subscriptions", ids, list(range(ids[0], ids[0] + len(ids))) if ids else [])

    async def keep_up(self, seconds):
        end = time.monotonic() + seconds

        async def repeat(work, pause, *arguments):
            while time.monotonic() < end:
                await work(*arguments)
                await asyncio.sleep(self.random.random() * pause)

        await asyncio.gather(
            *(repeat(self.a_run, 3, list(OPENCODE)) for _ in range(2)),
            *(repeat(self.a_run, 1, list(COMMANDS)) for _ in range(3)),
            *(repeat(self.a_stream, 0.4) for _ in range(16)),
            *(repeat(self.a_subscriber, 0.4) for _ in range(4)),
        )


async def at_rest(gateway):
    await asyncio.sleep(65)  # the relay pools a connection for 30 s, and aiohttp looks only that often
    process = psutil.Process(gateway.pid)
    tasks = re.search(r"^stopline_tasks (\S+)", gateway.client.get("/metrics").text, re.MULTILINE)[1]
    return {
        "megabytes": round(process.memory_info().rss / 2**20),
        # The journal's pool opens its five connections as they are first needed.
        "descriptors": process.num_fds() - sum("journal.db" in file.path for file in process.open_files()),
        "tasks": int(float(tasks)),
        "children": len(processes_in(gateway.folder)) - 1,
    }


async def soak(gateway, minutes):
    readings, totals, wrong = [], Counter(), []
    for share in (0.25, 0.75):
        async with aiohttp.ClientSession(gateway.url, headers=bearer(TOKEN)) as http:
            load = Load(http)
            await load.keep_up(minutes * 60 * share)
        totals += load.totals
        wrong += load.wrong
        readings.append(await at_rest(gateway))
    warm, last = readings
    print(f"{dict(totals)}\nafter the warm-up: {warm}\nat the end:        {last}")
    allowed = warm | {"megabytes": warm["megabytes"] * MEMORY_SLACK, "children": 0}
    wrong += [f"{name} grew" for name in last if last[name] > allowed[name]]
    wrong += [line for line in gateway.log().splitlines() if '"level":"error"' in line]
    print(*wrong[:50], f"{len(wrong)} wrong", sep="\n")
    return not wrong


def main(minutes=20):
    with tempfile.TemporaryDirectory() as folder, Simulator() as simulator:
        providers = {name: ("anthropic", simulator.url(name)) for name in OPENCODE}
        with (
            OpenCode(Path(folder, "opencode"), providers) as opencode,
            Gateway(
                Path(folder, "gateway"), config(simulator, opencode), {"OPENCODE_SERVER_PASSWORD": PASSWORD}
            ) as gateway,
        ):
            return asyncio.run(soak(gateway, float(minutes)))


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
