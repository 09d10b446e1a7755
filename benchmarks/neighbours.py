"""How long the relay's largest requests and responses hold up a small request beside them.

python -m benchmarks.neighbours [WORD]      only the cases whose name holds WORD
"""

import json
import multiprocessing
import sys
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import aiohttp
import uvloop

from benchmarks.measuring import print_table
from benchmarks.relay_peers import Lab, Stopline, run_isolated, unused_port

TOKEN = "admin-dummy-benchmark-0123456789"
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
    "a prompt of 1.4 million values, just few enough to go through": (
        "spent",
        "ok",
        {},
        1_400_000,
        "may fail",
    ),
    "a prompt of 25 turns with 190,000 values in each": ("spent", "ok", [[]] * 95_000, 25, "may fail"),
    "a body of 3 million fields": ("spent", "ok", None, 3_000_000, "may fail"),
    "a prompt of 7 million backslashes": ("spent", "ok", {"content": "\\" * 7_000_000}, 1, "may fail"),
    "a prompt of 2 million backslashes": ("spent", "ok", {"content": "\\" * 2_000_000}, 1, "may fail"),
    "a prompt of 4 million escaped letters": ("spent", "ok", {"content": "é" * 4_000_000}, 1, "may fail"),
    "a prompt that is one text of 60 MB": ("spent", "ok", {"content": "a" * 60_000_000}, 1, "may fail"),
    "a prompt of 4 MB with half an emoji": (
        "spent",
        "ok",
        {"content": "\ud83d" + "a" * 99},
        30_000,
        "may fail",
    ),
}
RUNS = {f"a run whose prompt is 7 million of {sign!r}": sign for sign in ("a", "\\", '"', "\n")}
GEMINI = "/v1beta/models/m:streamGenerateContent"
LOGPROB = b'{"token":"the","logprob":-0.123456,"bytes":[116,104,101]},'
CHOICE = b'{"choices":[{"logprobs":{"content":[%b0]},"finish_reason":"stop"}]}'
CANDIDATE = b'[{"candidates":[{"logprobsResult":{"topCandidates":[%b0]},"finishReason":"STOP"}]}]'
EVENT = b"data: %b\n\n"
# What the simulator cannot send: the path, the status, and a body in which a piece is repeated to that size.
ANSWERS = {
    "an answer with 60 MB of logprobs": (CHAT, 200, CHOICE, LOGPROB, 60),
    "the same, cut short": (CHAT, 200, CHOICE[:40], LOGPROB, 60),
    "the same, as one event": (CHAT, 200, EVENT % CHOICE, LOGPROB, 60),
    "the same, as one element of Gemini's array": (GEMINI, 200, CANDIDATE, LOGPROB, 60),
    "an answer of 20 million empty lists": (CHAT, 200, b'{"choices":[%b0]}', b"[],", 60),
    "an answer of 30 million backslashes": (CHAT, 200, b'{"choices":["%b"]}', b"\\\\", 60),
    "an answer of lists nested 100 deep": (CHAT, 200, CHOICE, b"[" * 100 + b"]" * 100 + b",", 5),
    "an event with an image of 60 MB": (CHAT, 200, EVENT % CHOICE.replace(b"%b0", b'"%b"'), b"A", 60),
    "a stream of a million tiny events": (CHAT, 200, b"%b", EVENT % b'{"choices":[{"finish_reason":1}]}', 40),
    "an error of 1 MB of tiny values": (CHAT, 400, b'{"error":{"details":[%b0]}}', b"{},", 1),
    "an error that quotes 1 MB of a prompt": (CHAT, 400, b'{"error":{"message":"%b"}}', b"the key is ", 1),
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


def fetch(origin, port, path, status, shape, piece, megabytes):
    """As `send`, but this process is the upstream too."""
    body = shape % (piece * (megabytes * 10**6 // len(piece)))

    class Upstream(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(b"HTTP/1.0 %d X\r\ncontent-length: %d\r\n\r\n" % (status, len(body)))
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", port), Upstream) as server:
        Thread(target=server.handle_request, daemon=True).start()
        try:
            with urllib.request.urlopen(f"{origin}/relay/canned{path}", b"{}") as response:
                assert response.read() == body
        except urllib.error.HTTPError as error:
            if error.status != (status if shape.endswith(b"}") else 502):
                raise


def submit(origin, sign):
    body = json.dumps({"agent": "count", "prompt": "Count " + sign * 7_000_000}).encode()
    headers = {"content-type": "application/json", "authorization": f"Bearer {TOKEN}"}
    with urllib.request.urlopen(
        urllib.request.Request(f"{origin}/v1/runs?wait=true", body, headers)
    ) as response:
        assert json.load(response)["state"] == "succeeded"


async def watch(gateway, sender):
    """The longest wait for /healthz, the most CPU that the gateway spent during one, and its peak memory."""
    longest = busiest = peak = 0
    clock = ~gateway.process.pid << 3 | 2  # its own CPU time, without its agents'
    async with aiohttp.ClientSession() as session:
        while sender.is_alive():
            cpu, started = time.clock_gettime(clock), time.perf_counter()
            await (await session.get(f"{gateway.origin}/healthz")).read()
            longest = max(longest, time.perf_counter() - started)
            busiest = max(busiest, time.clock_gettime(clock) - cpu)
            peak = max(peak, gateway.process.memory_info().rss / 2**20)
    assert sender.exitcode == 0
    return longest * 1e3, busiest * 1e3, peak


def compare(word=""):
    rows, port = [], unused_port()
    with Lab() as lab:
        lab.start_providers()
        gateway = Stopline(lab).serve(
            f'[upstreams.direct]\nurl = "{lab.direct.origin}"\nmodel = "another"\n'
            f'[upstreams.spent]\nurl = "{lab.base("http", "quota")}"\nfallback = ["direct"]\n'
            f'[upstreams.canned]\nurl = "http://127.0.0.1:{port}"\nretries = 0\n'
            '[agents.count]\ncommand = ["wc", "-c"]\n',
            STOPLINE_TOKEN=TOKEN,
        )
        cases = {name: (send, *case) for name, case in CASES.items()}
        cases |= {name: (fetch, port, *case) for name, case in ANSWERS.items()}
        cases |= {name: (submit, sign) for name, sign in RUNS.items()}
        for name in [name for name in cases if word in name]:
            target, *case = cases[name]
            sender = multiprocessing.Process(target=target, args=(gateway.origin, *case))
            sender.start()
            rows.append([name, *uvloop.run(watch(gateway, sender))])
    print_table(
        "A small request beside a large one",
        ["Beside", "Longest wait (ms)", "of it, CPU (ms)", "Peak MB"],
        rows,
    )


def main() -> None:
    run_isolated(
        "benchmarks.neighbours.compare", *(sys.argv[1:] if __name__ == "__main__" else []), peers=False
    )


if __name__ == "__main__":
    main()
