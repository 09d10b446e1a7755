"""The gateway as it ships: event latency, runs a second, a million runs, start-up, and replicas.

`python -m benchmarks.gateway [PART…]` runs some of: latency, throughput, history, start_up, replicas.
"""

import asyncio
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psutil

from benchmarks import gateway_clients as clients
from benchmarks.measuring import medians, print_table, seconds
from tests.support.gateway import Gateway
from tests.support.opencode_plays import stalls
from tests.support.opencode_standin import StandIn
from tests.support.postgres import Postgres
from tests.support.programs import eventually
from tests.support.seeding import seed

RUNS, SUBSCRIBERS, LISTEN_SECONDS = 1000, 200, 8
HISTORY = (1000, 1_000_000)


def config(standin):
    return f'[agents.bench]\nopencode = "{standin.url}"\nmodel = "mock/model"'


def cpu_seconds(*gateways):
    return sum(sum(psutil.Process(gateway.pid).cpu_times()[:2]) for gateway in gateways)


def other_process():
    """Clients run apart from the stand-in, so that neither waits for the other's interpreter."""
    return ProcessPoolExecutor(1, get_context("spawn"))


def latency(folder):
    """Every run says the time once a second; subscribers note how old that is when it arrives."""
    done = threading.Event()

    async def tell_the_time(session):
        session.open_step()
        part = session.part("text", text="")
        await asyncio.sleep(hash(session.id) % 1000 / 1000)
        while not done.is_set():
            session.delta(part, f"@{time.time():.6f};")
            await asyncio.sleep(1)
        session.close_step(finish="stop")

    rows = []
    with StandIn() as standin, Gateway(folder, config(standin)) as gateway, other_process() as apart:
        script = standin.script(tell_the_time)
        runs = apart.submit(clients.start_runs, [gateway.url], script, RUNS, wait=False).result()
        eventually(lambda: len(standin.prompts) == RUNS, timeout=300)
        head = gateway.get("/v1/runs", limit=1)["last_event"]
        audiences = {
            "each follows one run": [f"/v1/runs/{run}/events?after={head}" for run in runs[:SUBSCRIBERS]],
            "each follows all runs": ["/v1/events"] * SUBSCRIBERS,
        }
        for name, paths in audiences.items():
            before = cpu_seconds(gateway)
            delays = apart.submit(clients.delays, gateway.port, paths, LISTEN_SECONDS).result()
            busy = (cpu_seconds(gateway) - before) / (LISTEN_SECONDS + clients.SETTLE_SECONDS)
            p50, p99 = (statistics.quantiles(delays, n=100)[cut] * 1000 for cut in (49, 98))
            memory = psutil.Process(gateway.pid).memory_info().rss / 1e6
            rows.append([name, p50, p99, p99 / 50, busy, memory])
        done.set()
    title = f"{RUNS:,} runs at once, a delta a second each, {SUBSCRIBERS} subscribers (goal: p99 under 50 ms)"
    print_table(title, ["Subscribers", "p50 ms", "p99 ms", "p99 / goal", "Cores", "MB"], rows)


def rates(contenders, count=1000):
    """Runs a second, and the gateways' CPU milliseconds a run, for each list of gateways."""
    costs = {name: [] for name in contenders}
    with other_process() as apart:

        def rate(name, load, gateways):
            before = cpu_seconds(*gateways)
            work = partial(apart.submit, load, [gateway.url for gateway in gateways], "Go.", count)
            taken = seconds(lambda: work().result())
            costs[name].append((cpu_seconds(*gateways) - before) / count * 1000)
            return count / taken

        found = medians({name: partial(rate, name, *given) for name, given in contenders.items()}, rounds=3)
    return {name: (found[name], statistics.median(costs[name][1:])) for name in contenders}


def throughput(folder):
    with StandIn() as standin, Gateway(folder, config(standin)) as gateway:
        found = rates(
            {
                "whole runs on a stand-in OpenCode": (clients.start_runs, [gateway]),
                "records reported from CI": (clients.report_runs, [gateway]),
            }
        )
    rows = [[name, rate, rate / 200, cost] for name, (rate, cost) in found.items()]
    columns = ["Work", "Runs a second", "Rate / goal", "Gateway CPU ms a run"]
    print_table("Runs journaled on SQLite (goal: 200 a second)", columns, rows)


def replicas(folder):
    with Postgres(durable=True) as postgres, StandIn() as standin, ExitStack() as stack:
        alone, other, shared = (postgres.new_database() for _ in range(3))
        gateways = [
            stack.enter_context(Gateway(folder / str(number), config(standin), database=database))
            for number, database in enumerate((alone, other, shared, shared))
        ]
        # Two that share no journal still split the callers and both read the server's events.
        contenders = {"1": gateways[:1], "2, each with its own journal": gateways[:2], "2": gateways[2:]}
        found = rates({name: (clients.start_runs, some) for name, some in contenders.items()})
        taken = failover(standin, *gateways[2:])
    rows = [[name, rate, rate / found["1"][0], cost] for name, (rate, cost) in found.items()]
    title = (
        f"Replicas on PostgreSQL, sharing {psutil.cpu_count()} cores with it, the stand-in and the callers"
    )
    print_table(title, ["Replicas", "Runs a second", "Rate / one replica's", "Gateway CPU ms a run"], rows)
    print_table(
        "A replica is killed (goal: 10 s)", ["Seconds until its run ends", "/ goal"], [[taken, taken / 10]]
    )


def failover(standin, doomed, survivor):
    """Seconds from a replica's death until the other has finished a run whose agent is done."""
    go_on = threading.Event()
    script = standin.script(stalls(go_on))
    run = doomed.submit("bench", script)["id"]
    eventually(lambda: standin.sessions_of(script))
    doomed.kill()
    go_on.set()
    return seconds(lambda: survivor.events(run))


def history(folder):
    with ExitStack() as stack:
        gateways = {size: Gateway(folder / str(size)) for size in HISTORY}
        for size, gateway in gateways.items():
            seed(gateway.database, runs=size)
            stack.enter_context(gateway)
        paths = {
            "list": "/v1/runs",
            "list by agent and label": "/v1/runs?agent=fix&label=provider-auth",
            "list by filters that no run meets": "/v1/runs?agent=claude&surface=gateway",
            "search for a common word": "/v1/runs?q=quota",
            "search for a word in no run": "/v1/runs?q=zebra",
            "summary of a day": "/v1/summary?window=24h",
            "`why`: a record": "/v1/runs/seeded_0000500",
            "`why`: its events": "/v1/runs/seeded_0000500/events",
        }
        rows = []
        for name, path in paths.items():
            fetches = {
                size: partial(seconds, lambda g=gateway, path=path: g.client.get(path).raise_for_status())
                for size, gateway in gateways.items()
            }
            small, large = medians(fetches, rounds=7).values()
            rows.append([name, small * 1000, large * 1000, large / small])
    print_table(
        "Reading a long history", ["Request", *(f"{size:,} runs, ms" for size in HISTORY), "Ratio"], rows
    )


def start_up(folder):
    def time_to_listen(gateway):
        taken = seconds(gateway.start)
        gateway.stop()
        return taken

    def import_libraries():
        libraries = (
            "import aiohttp.web, click, prometheus_client, sqlalchemy, uvloop; from pydantic import BaseModel"
        )
        psutil.Popen([sys.executable, "-c", libraries]).wait()

    existing, folders = Gateway(folder / "existing"), (folder / str(number) for number in range(100))
    found = medians(
        {
            "importing its libraries alone": partial(seconds, import_libraries),
            "listening, on an existing journal": lambda: time_to_listen(existing),
            "listening, on a new journal": lambda: time_to_listen(Gateway(next(folders))),
        }
    )
    floor = next(iter(found.values()))
    print_table("Start-up", ["Until", "ms", "Ratio"], [[n, s * 1000, s / floor] for n, s in found.items()])


def main(*names) -> None:
    for part in (latency, throughput, replicas, start_up, history):
        if not names or part.__name__ in names:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
