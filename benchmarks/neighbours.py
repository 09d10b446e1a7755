"""How long the relay's largest requests and responses hold up a small request beside them.

python -m benchmarks.neighbours
"""

import json
import multiprocessing
import time
import urllib.error
import urllib.request

import aiohttp
import uvloop

from benchmarks.measuring import print_table
from benchmarks.relay_peers import Lab, Stopline, run_isolated

CHAT = "/v1/chat/completions"
SCREENSHOT = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "A" * 5_000_000}}]}
TURN = {"role": "user", "content": [{"type": "text", "text": "Mend the failing test. " * 4}]}
# The upstream, the scenario, the prompt as a turn and its count, and how the answer is asked for.
# Tiny values go to an upstream that fails, which makes the relay look through them for stored state.
CASES = {
    "nothing": ("direct", "tokens-100-10", TURN, 1, "stream"),
    "60 MB of images, to a fallback with another model": ("spent", "ok", SCREENSHOT, 12, "stream"),
    "60 MB of short turns, to a fallback with another model": ("spent", "ok", TURN, 390_000, "stream"),
    "a stream of 60 MB, all held": ("direct", "tokens-360000", TURN, 1, "held"),
    "a stream of 100 MB, which outgrows the hold": ("direct", "tokens-600000", TURN, 1, "held"),
    "an answer of 60 MB that is not streamed": ("direct", "tokens-5000000", TURN, 1, "whole"),
    "a prompt of 20 million tiny values": ("spent", "ok", 0, 20_000_000, "may fail"),
    "a prompt of 1.4 million, just few enough to go through": ("spent", "ok", {}, 1_400_000, "may fail"),
    "a prompt of 25 turns with 190,000 values in each": ("spent", "ok", [[]] * 95_000, 25, "may fail"),
    "a body of 3 million fields": ("spent", "ok", None, 3_000_000, "may fail"),
}


def send(origin, upstream, scenario, turn, turns, mode):
    """In a process of its own, so that making the request delays nothing that we time."""
    prompt = dict.fromkeys(range(turns), 0) if turn is None else {"messages": [turn] * turns}
    body = json.dumps({**prompt, "model": "m", "stream": mode != "whole"}).encode()
    headers = {"content-type": "application/json"} | ({"x-stopline-hold": "all"} if mode == "held" else {})
    request = urllib.request.Request(f"{origin}/relay/{upstream}/s/{scenario}/bench{CHAT}", body, headers)
    try:
        with urllib.request.urlopen(request) as response:
            assert response.read().endswith(b"}" if mode == "whole" else b"[DONE]\n\n")
    except urllib.error.HTTPError as error:
        if mode != "may fail" or error.headers["x-stopline-tries"] == "0":
            raise


async def watch(gateway, sender):
    """The longest wait for /healthz, the most CPU that the gateway spent during one, and its peak memory."""
    longest = busiest = peak = 0
    async with aiohttp.ClientSession() as session:
        while sender.is_alive():
            (cpu, megabytes), started = gateway.usage(), time.perf_counter()
            await (await session.get(f"{gateway.origin}/healthz")).read()
            longest = max(longest, time.perf_counter() - started)
            busiest, peak = max(busiest, gateway.usage()[0] - cpu), max(peak, megabytes)
    assert sender.exitcode == 0
    return longest * 1e3, busiest * 1e3, peak


def compare():
    rows = []
    with Lab() as lab:
        lab.start_providers()
        gateway = Stopline(lab).serve(
            f'[upstreams.direct]\nurl = "{lab.direct.origin}"\nmodel = "another"\n'
            f'[upstreams.spent]\nurl = "{lab.base("http", "quota")}"\nfallback = ["direct"]\n'
        )
        for name, case in CASES.items():
            sender = multiprocessing.Process(target=send, args=(gateway.origin, *case))
            sender.start()
            rows.append([name, *uvloop.run(watch(gateway, sender))])
    print_table(
        "A small request beside a large one",
        ["Beside", "Longest wait (ms)", "of it, CPU (ms)", "Peak MB"],
        rows,
    )


def main() -> None:
    run_isolated("benchmarks.neighbours.compare", peers=False)


if __name__ == "__main__":
    main()
