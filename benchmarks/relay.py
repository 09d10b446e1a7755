"""The relay's CPU, memory and delay beside nginx, Portkey and LiteLLM.

    python -m benchmarks.relay [WORD]      only the rows whose name holds WORD

It needs Linux: everything runs in a network namespace that has loopback alone.
"""

import os
import resource
import socket
import subprocess
import sys
import tempfile
from functools import partial

import uvloop

from benchmarks.measuring import medians, print_table
from benchmarks.relay_load import (
    BrokenStreamError,
    Load,
    cpu_per_request,
    memory_with_open_streams,
    time_to_first_content,
)
from benchmarks.relay_peers import GATEWAYS, PATH, ROOT, Lab, install_peers

PACED, BURST, SHORT = Load("tokens-100-10"), Load("tokens-2000", streams=8), Load("tokens-5")
CROWD, OPEN = Load("tokens-10-1000", streams=5000), Load("stall", streams=500)
ROUND_CPU_SECONDS = 0.4  # CPU time moves in steps of 10 ms
LONG_ROUND_CPU_SECONDS = 3  # a round this long, as only LiteLLM's are, is steady enough by itself
EVENT, REQUEST = "µs per event", "ms per request"
OTHER_WIRES = ("messages", "responses", "gemini")
# A name, the load, its unit, and the most that stopline may cost as a share of Portkey and of LiteLLM.
CPU_ROWS = [
    ("50 streams, a delta every 10 ms", PACED, EVENT, (0.5, 0.1)),
    ("bursts of 2,000 deltas", BURST, EVENT, (0.7,)),
    ("short streams", SHORT, REQUEST, (0.25,)),
    ("200 KB prompts", SHORT._replace(prompt_kb=200), REQUEST, (0.2,)),
    ("TLS upstream, a delta every 10 ms", PACED._replace(scheme="https"), EVENT, (0.5, 0.1)),
    ("TLS upstream, short streams", SHORT._replace(scheme="https"), REQUEST, (0.25,)),
    *((f"{wire}, a delta every 10 ms", PACED._replace(wire=wire), EVENT, (0.5,)) for wire in OTHER_WIRES),
    *((f"{wire}, bursts", BURST._replace(wire=wire), EVENT, (0.7,)) for wire in OTHER_WIRES),
]


def main() -> None:
    install_peers()
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    words = sys.argv[1:] if __name__ == "__main__" else []
    inside = [
        sys.executable,
        "-c",
        "import sys, benchmarks.relay as relay; relay.compare(*sys.argv[1:])",
        *words,
    ]
    sys.stdout.flush()
    subprocess.run([*unshare, *inside], cwd=ROOT, env={"PATH": PATH, "PYTHONUTF8": "1"}, check=True)


def compare(word=""):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "the peers must not reach a network"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536), hard))
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        lab.start_providers()
        scenarios = [load.scenario for load in (PACED, BURST, SHORT, OPEN)]
        gateways = {name: gateway(lab).launch(scenarios) for name, gateway in GATEWAYS.items()}
        for name, gateway in gateways.items():  # Portkey gets a third cheaper as its JIT warms
            uvloop.run(cpu_per_request(gateway, SHORT, 100 if name == "LiteLLM" else 3000))
        columns = ["Work", *gateways, "× Portkey", "× LiteLLM", "Goal"]  # noqa: RUF001
        rows = [
            *((f"{name} ({unit})", partial(cpu, load, unit), goals) for name, load, unit, goals in CPU_ROWS),
            ("added time to first content (ms)", partial(added_delay, lab.direct), ()),
            ("500 open streams (MB)", partial(memory, OPEN), (0.6,)),
            ("5,000 open streams (MB)", partial(memory, OPEN._replace(streams=5000)), (0.6,)),
            (f"up to 5,000 streams, a delta a second ({EVENT})", crowd, ()),
        ]
        measured = (row(name, measure(gateways), goals) for name, measure, goals in rows if word in name)
        print_table("The relay beside other gateways", columns, measured)


def row(name, figures, goals):
    print(
        name, *(f"{gateway} {figure:.3g}" for gateway, figure in figures.items()), sep=", ", file=sys.stderr
    )
    ratios = [
        figures["stopline"] / figures[peer] if peer in figures else "" for peer in ("Portkey", "LiteLLM")
    ]
    verdicts = [
        f"≤ {goal}: {'met' if ratio <= goal else 'MISSED'}"
        for goal, ratio in zip(goals, ratios, strict=False)
        if ratio
    ]
    return [name, *(figures.get(gateway, "") for gateway in GATEWAYS), *ratios, ", ".join(verdicts)]


def able(gateways, load, attempt):
    """What a first attempt gives, for each gateway that can carry this load. Only a peer may fail."""
    found = {}
    for name, gateway in gateways.items():
        if name == "LiteLLM" and (load.wire != "chat" or load.streams > 500):
            continue  # it would take many minutes
        try:
            found[name] = uvloop.run(attempt(gateway))
        except BrokenStreamError as error:
            if name == "stopline":
                raise
            print(f"{name} failed on {load}: {error}", file=sys.stderr)
    return found


def cpu(load, unit, gateways):
    costs = able(gateways, load, lambda gateway: cpu_per_request(gateway, load, load.streams))

    def measure(name):
        if costs[name] * load.streams < LONG_ROUND_CPU_SECONDS:
            waves = round(ROUND_CPU_SECONDS / max(costs[name] * load.streams, 0.01)) or 1
            costs[name] = uvloop.run(cpu_per_request(gateways[name], load, waves * load.streams))
        return costs[name] * (1e6 / load.deltas if unit == EVENT else 1e3)

    return medians({name: partial(measure, name) for name in costs}, rounds=3, warm_ups=0)


def added_delay(direct, gateways):
    def measure(server):
        return uvloop.run(time_to_first_content(server, SHORT, 50)) * 1e3

    delays = medians(
        {name: partial(measure, server) for name, server in {"direct": direct, **gateways}.items()}, 3
    )
    return {name: delays[name] - delays["direct"] for name in gateways}


def memory(load, gateways):
    """Once, because a process keeps the memory that it has had."""
    return able(gateways, load, lambda gateway: memory_with_open_streams(gateway, load))


def crowd(gateways):
    costs = able(gateways, CROWD, lambda gateway: cpu_per_request(gateway, CROWD, CROWD.streams))
    return {name: cost * 1e6 / CROWD.deltas for name, cost in costs.items()}


if __name__ == "__main__":
    main()
