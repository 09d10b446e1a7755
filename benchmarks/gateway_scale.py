"""Whether the gateway's costs grow only with the work: held runs, callers, tool calls and an upgrade.

`python -m benchmarks.gateway_scale [PART…]` runs some of: held, callers, tool_calls, upgrade.
"""

import asyncio
import gc
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks import gateway_clients as clients
from benchmarks.gateway import config, cpu_seconds, other_process
from benchmarks.measuring import print_table, seconds
from tests.support.gateway import Gateway
from tests.support.opencode_plays import answers, fails, in_turn, uses_tool, waits
from tests.support.opencode_standin import StandIn
from tests.support.programs import ROOT, eventually

UNPAID = fails({"name": "APIError", "data": {"statusCode": 402}})


@contextmanager
def measured(gateway, figures, count):
    """Adds the CPU milliseconds for each of `count`, and the longest that a neighbouring request waited."""
    done, delays = threading.Event(), [0.0]

    def ask():
        with httpx.Client(base_url=gateway.url, trust_env=False, timeout=60) as client:
            while not done.wait(0.05):
                delays.append(seconds(lambda: client.get("/healthz")))

    neighbour, before = threading.Thread(target=ask), cpu_seconds(gateway)
    neighbour.start()
    try:
        yield
    finally:
        done.set()
        neighbour.join()
    figures += [(cpu_seconds(gateway) - before) / count * 1000, max(delays) * 1000]


def megabytes(gateway):
    return psutil.Process(gateway.pid).memory_info().rss / 1e6


def idle(gateway):
    eventually(lambda: time.sleep(0.25) or not gateway.get("/v1/runs", state="active", limit=1)["runs"], 900)


def held(folder):
    rows = []
    for count in (1000, 10_000):
        paid, row = threading.Event(), [count]

        async def play(session, paid=paid):
            await (answers() if paid.is_set() else UNPAID)(session)

        with (
            StandIn() as standin,
            Gateway(folder / str(count), config(standin) + "\nconcurrency = 50") as gateway,
            other_process() as apart,
        ):
            script = standin.script(play)
            for _ in range(3):
                gateway.run("bench", script)
            with measured(gateway, row, count):
                apart.submit(clients.start_runs, [gateway.url], script, count, wait=False).result()
            row += [megabytes(gateway), seconds(lambda gateway=gateway: gateway.agent("bench"), 5) * 1000]
            paid.set()
            with measured(gateway, row, count):
                gateway.post("/v1/reload")
                idle(gateway)
            assert gateway.get("/v1/runs", state="succeeded", total=True)["total"] == count
        rows.append(row)
    columns = ["Runs", "CPU ms to accept one", "Longest delay, ms", "MB", "`/v1/agents`, ms"]
    print_table("A held queue", [*columns, "CPU ms to carry one", "Longest delay, ms"], rows)


def callers(folder, count=1000):
    rows = []
    for number in (1, 1000):
        tokens = {f"TOKEN_{n}": f"{n * 7919:08x}-caller-{n * 104729:016x}" for n in range(number)}
        tables = "".join(
            f'\n[callers.c{n}]\ntoken_env = "{name}"\nagents = ["bench"]' for n, name in enumerate(tokens)
        )
        with StandIn() as standin, other_process() as apart:
            gateway = Gateway(folder / str(number), config(standin) + tables, tokens)
            row = [number, seconds(gateway.start) * 1000]
            with gateway:
                with measured(gateway, row, count):
                    apart.submit(clients.start_runs, [gateway.url], "Go. " * 250, count).result()
                with measured(gateway, row, 1):
                    gateway.post("/v1/reload")
        rows.append(row)
    columns = [
        "Callers",
        "Start, ms",
        "CPU ms a run",
        "Longest delay, ms",
        "CPU ms a reload",
        "Longest delay, ms",
    ]
    print_table("Callers, each with a token to look up and to mask", columns, rows)


def tool_calls(folder):
    rows = []
    for count in (1000, 10_000):
        with StandIn() as standin, Gateway(folder / str(count), config(standin)) as gateway:
            go_on, row = threading.Event(), [count]
            calls = (
                uses_tool(lambda _: asyncio.sleep(0.001), command=f"pytest -k case_{n}") for n in range(count)
            )
            script = standin.script(in_turn(*calls, waits(go_on), answers()))
            with measured(gateway, row, count):
                run = gateway.submit("bench", script)["id"]
                with gateway.following(f"/v1/runs/{run}/events") as events:
                    next(e for e in events if e["type"] == "tool.ended" and e["tool_call"]["number"] == count)
            row.append(seconds(lambda gateway=gateway, run=run: gateway.record(run), 5) * 1000)
            go_on.set()
            assert gateway.ended(run)["tool_counts"]["succeeded"] == count
            row.append(megabytes(gateway))
        rows.append([*row, (gateway.folder / "journal.db").stat().st_size / count])
    columns = ["Calls", "CPU ms a call", "Longest delay, ms", "Its record while it runs, ms", "MB"]
    print_table("One run's tool calls", [*columns, "Journal bytes a call"], rows)


def upgrade(folder):
    rows = []
    for count in (100_000, 1_000_000):
        gateway = Gateway(folder / str(count))
        _fill_format_1(gateway.folder / "journal.db", count)
        started = time.perf_counter()
        gateway.launch()
        eventually(lambda gateway=gateway: "listening" in gateway.output() or gateway.process.poll(), 900)
        with gateway:
            taken, cpu = time.perf_counter() - started, cpu_seconds(gateway)
            assert gateway.get("/v1/runs", repository="acme/shop", total=True)["total"] > count / 2
        rows.append([count, taken, cpu, cpu / count * 1e6])
    print_table(
        "Starting on a SQLite journal of format 1", ["Runs", "Seconds", "CPU seconds", "CPU µs a run"], rows
    )


def _fill_format_1(path, count):
    """Copies of the fixture's two finished runs, one of them from CI, spread over a month."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((ROOT / "tests/gateway/formats/1.sql").read_text())
        connection.executescript(f"""
            PRAGMA synchronous = OFF;
            CREATE TEMP TABLE ended AS SELECT * FROM runs WHERE ended_at IS NOT NULL
                ORDER BY created_at LIMIT 2;
            CREATE TEMP TABLE copies AS
                WITH RECURSIVE numbers(n) AS
                    (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count // 2})
                SELECT printf('old_%07d_%d', n, ended.rowid) AS name, 1000 + 2 * n + ended.rowid AS event,
                    ({count // 2} - n) * {30 * 86400 * 10**6 // (count // 2)} AS age, ended.*
                FROM numbers CROSS JOIN ended;
            INSERT INTO events SELECT event, at - age, type, name, upstream, data, brief, record
                FROM copies CROSS JOIN events ON events.id = record_event;
            INSERT INTO runs SELECT name, created_at - age, ended_at - age,
                agent, surface, state, label, event, search
                FROM copies;
            UPDATE head SET last_event = (SELECT max(id) FROM events);
        """)


def main(*names) -> None:
    gc.disable()  # a collection of the stand-in's sessions would show as a delay of the gateway's
    for part in (held, callers, tool_calls, upgrade):
        if not names or part.__name__ in names:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
