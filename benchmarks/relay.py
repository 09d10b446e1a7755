"""The relay's CPU, memory and delay beside nginx, bare aiohttp, SMG, vllm-router, Portkey and LiteLLM.

    python -m benchmarks.relay             the rows that have a goal
    python -m benchmarks.relay WORD        the rows whose name holds WORD, or `all`

It needs Linux. The peers are installed in .tools/peers, or in the folder that PEERS names.
"""

import sys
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
from benchmarks.relay_peers import GATEWAYS, Lab, run_isolated

PACED, BURST, SHORT = Load("tokens-100-10"), Load("tokens-2000", streams=8), Load("tokens-5")
OPEN = Load("stall", streams=500)
SCENARIOS = [load.scenario for load in (PACED, BURST, SHORT, OPEN)]
ROUND_CPU_SECONDS = 0.2
LONG_ROUND_CPU_SECONDS = 1.5  # a round this long, as only LiteLLM's are, is steady enough by itself
EVENT, REQUEST = "µs per event", "ms per request"
OTHER_WIRES = ("messages", "responses", "gemini")
COMPILED = ("SMG", "vllm-router")
# A name, the load, its unit, and the most that stopline may cost as a share of the cheaper compiled gateway.
CPU_ROWS = [
    ("50 streams, a delta every 10 ms", PACED, EVENT, 1.0),
    ("bursts of 2,000 deltas", BURST, EVENT, 0.8),
    ("short streams", SHORT, REQUEST, 1.5),
    ("200 KB prompts", SHORT._replace(prompt_kb=200), REQUEST, 0.75),
    ("TLS upstream, a delta every 10 ms", PACED._replace(scheme="https"), EVENT, None),
    ("TLS upstream, short streams", SHORT._replace(scheme="https"), REQUEST, None),
    *((f"{wire}, a delta every 10 ms", PACED._replace(wire=wire), EVENT, None) for wire in OTHER_WIRES),
    *((f"{wire}, bursts", BURST._replace(wire=wire), EVENT, None) for wire in OTHER_WIRES),
]


def main() -> None:
    run_isolated("benchmarks.relay.compare", *(sys.argv[1:] if __name__ == "__main__" else []))


def compare(word=None):
    with Lab() as lab:
        lab.start_providers()
        gateways = {name: gateway(lab).launch(SCENARIOS) for name, gateway in GATEWAYS.items()}
        for name, gateway in gateways.items():  # Portkey gets a third cheaper as its JIT warms
            uvloop.run(cpu_per_request(gateway, SHORT, 100 if name == "LiteLLM" else 3000))
        rows = [
            ("500 open streams (MB)", partial(memory, OPEN), 0.9),  # first: a process keeps what it has had
            *((f"{name} ({unit})", partial(cpu, load, unit), goal) for name, load, unit, goal in CPU_ROWS),
            ("added time to first content (ms)", partial(added_delay, lab.direct), None),
            ("5,000 open streams (MB)", partial(memory, OPEN._replace(streams=5000)), None),
        ]
        chosen = [it for it in rows if (it[2] if word is None else word == "all" or word in it[0])]
        columns = ["Work", *gateways, "× the cheaper in Rust", "Goal"]  # noqa: RUF001
        measured = (row(name, measure(gateways), goal) for name, measure, goal in chosen)
        print_table("The relay beside other gateways", columns, measured)


def row(name, figures, goal):
    print(name, *(f"{peer} {figure:.3g}" for peer, figure in figures.items()), sep=", ", file=sys.stderr)
    compiled = [figures[peer] for peer in COMPILED if peer in figures]
    ratio = figures["stopline"] / min(compiled) if compiled else ""
    verdict = f"≤ {goal}: {'met' if ratio <= goal else 'missed'}" if goal and ratio else ""
    return [name, *(figures.get(gateway, "") for gateway in GATEWAYS), ratio, verdict]


def able(gateways, load, attempt):
    """What a first attempt gives, for each gateway that can carry this load. Only a peer may fail."""
    found = {}
    for name, gateway in gateways.items():
        try:
            if gateway.carries(load):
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

    return medians({name: partial(measure, name) for name in costs}, rounds=5, warm_ups=0)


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


if __name__ == "__main__":
    main()
