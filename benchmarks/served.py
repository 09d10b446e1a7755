"""Requests served through a failing primary and a healthy fallback, beside Portkey and LiteLLM.

    python -m benchmarks.served [WORD]      only the faults whose name holds WORD

The OpenAI SDK streams at a steady rate with its own retries off, so that each result is the gateway's.
"""

import asyncio
import json
import statistics
import sys
from contextlib import suppress
from time import monotonic

import aiohttp
import openai
import uvloop
from aiohttp import web

from benchmarks.measuring import print_table
from benchmarks.relay_peers import KEY, Lab, LiteLLM, Portkey, Stopline, run_isolated, unused_port

ANSWER = "The answer is 42."
RATE = 5  # requests a second, for each gateway and fault
BEFORE, OUTAGE, AFTER = 3, 20, 32  # seconds; the last ends once all traffic is back
FLAP_SECONDS = 3
TIMEOUT, RETRIES = 2, 2  # every gateway's wait for a first response, and its retries
CALLER_TIMEOUT = 30
FAULTS = {  # and the simulator's scenario
    "refusing": None,
    "hung": None,
    "throttling": "rate_limit",
    "cutting streams": "reset",
    "out of credit": "quota",
    "flapping": "overloaded",
}
CONTENDERS = ("stopline", "stopline, all held", "Portkey", "Portkey, no retries", "LiteLLM")


class Primary:
    """Stands before the simulator, on a port of its own so that it can refuse connections."""

    def __init__(self, lab, fault):
        self.lab, self.fault, self.port = lab, fault, unused_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.broke_at = self.mended_at = self.back_at = None
        self.asked_while_broken = 0

    async def listen(self):
        self.runner = web.ServerRunner(
            web.Server(self.answer, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port).start()

    async def answer(self, request):
        now, scenario = monotonic(), "ok"
        if self.mended_at:
            self.back_at = self.back_at or now
        elif self.broke_at and not (self.fault == "flapping" and (now - self.broke_at) // FLAP_SECONDS % 2):
            self.asked_while_broken += 1
            scenario = FAULTS[self.fault] or await asyncio.Future()
        url = self.lab.base("http", scenario) + request.path
        async with self.lab.session.post(url, data=await request.read()) as sent:
            kept = {
                name: sent.headers[name] for name in ("content-type", "retry-after") if name in sent.headers
            }
            response = web.StreamResponse(status=sent.status, headers=kept)
            await response.prepare(request)
            try:
                async for chunk in sent.content.iter_any():
                    await response.write(chunk)
            except aiohttp.ClientError:
                request.transport.close()
            return response

    async def play(self):
        await asyncio.sleep(BEFORE)
        self.broke_at = monotonic()
        if self.fault == "refusing":
            await self.runner.cleanup()
        await asyncio.sleep(OUTAGE)
        if self.fault == "refusing":
            await self.listen()
        self.mended_at = monotonic()
        while not self.back_at and monotonic() < self.mended_at + AFTER:
            await asyncio.sleep(0.05)


def start_gateways(lab, primaries):
    """For each contender and fault: the SDK's base URL, its headers and its model."""
    backup, routes = lab.base("http", "ok"), {}
    stopline, portkey, litellm = Stopline(lab), Portkey(lab).launch([]), LiteLLM(lab)
    tables = (
        f'[relay]\nfirst_content = {TIMEOUT}\nretries = {RETRIES}\n[upstreams.backup]\nurl = "{backup}"\n'
    )
    deployments, fallbacks = {"backup": backup}, []
    for (contender, fault), primary in primaries.items():
        name = f"p{primary.port}"
        if contender.startswith("stopline"):
            tables += f'[upstreams.{name}]\nurl = "{primary.url}"\nfallback = ["backup"]\n'
            headers = {"x-stopline-hold": "all"} if "held" in contender else {}
            routes[contender, fault] = f"{stopline.origin}/relay/{name}/v1", headers, "m"
        elif contender.startswith("Portkey"):
            targets = [
                {"provider": "openai", "api_key": "dummy", "custom_host": f"{url}/v1"}
                for url in (primary.url, backup)
            ]
            config = {"strategy": {"mode": "fallback"}, "request_timeout": TIMEOUT * 1000, "targets": targets}
            config |= {} if "no retries" in contender else {"retry": {"attempts": RETRIES}}
            routes[contender, fault] = f"{portkey.origin}/v1", {"x-portkey-config": json.dumps(config)}, "m"
        else:
            deployments[name] = primary.url
            fallbacks.append({name: ["backup"]})
            routes[contender, fault] = f"{litellm.origin}/v1", {}, name
    stopline.serve(tables)
    router = {"fallbacks": fallbacks, "num_retries": RETRIES, "allowed_fails": 3, "cooldown_time": 5}
    litellm.serve(deployments, router_settings=router | {"timeout": TIMEOUT, "stream_timeout": TIMEOUT})
    return routes


async def ask(client, model):
    """Whether the answer came whole, and the seconds until its first content, or else until the error."""
    started, waited, text, finished = monotonic(), None, "", False
    with suppress(Exception):  # the SDK lets its HTTP library's errors through
        turns = [{"role": "user", "content": "What is the answer?"}]
        async for event in await client.chat.completions.create(model=model, messages=turns, stream=True):
            for choice in event.choices:
                text += choice.delta.content or ""
                finished = finished or choice.finish_reason == "stop"
            if text and waited is None:
                waited = monotonic() - started
    return finished and text == ANSWER, waited or monotonic() - started


async def measure(primary, url, headers, model):
    options = {"api_key": KEY, "max_retries": 0, "timeout": CALLER_TIMEOUT, "default_headers": headers}
    before, during = [], []
    await primary.listen()
    async with openai.AsyncOpenAI(base_url=url, **options) as client:
        assert (await ask(client, model))[0], f"{url} does not serve a healthy primary"
        async with asyncio.TaskGroup() as tasks:
            playing = tasks.create_task(primary.play())
            while not playing.done():
                asked = tasks.create_task(ask(client, model))
                if not primary.mended_at:
                    (during if primary.broke_at else before).append(asked)
                await asyncio.sleep(1 / RATE)
    await primary.runner.cleanup()
    usual = statistics.median(task.result()[1] for task in before)
    waits = [task.result()[1] for task in during]
    return [
        f"{statistics.mean(task.result()[0] for task in during):.0%}",
        statistics.median(waits) * 1e3,
        statistics.quantiles(waits, n=100, method="inclusive")[98] * 1e3,
        float(round(max(0, statistics.mean(waits) - usual) * 1e3)),
        "" if primary.fault == "refusing" else primary.asked_while_broken,
        round(primary.back_at - primary.mended_at, 1) if primary.back_at else f"over {AFTER}",
    ]


async def measure_all(lab, faults, primaries, routes):
    rows = []
    async with aiohttp.ClientSession() as lab.session:
        for fault in faults:  # one at a time: two at once overload LiteLLM
            cases = [(contender, fault) for contender in CONTENDERS]
            results = await asyncio.gather(*(measure(primaries[case], *routes[case]) for case in cases))
            rows += [[fault, name, *result] for name, result in zip(CONTENDERS, results, strict=True)]
    return rows


def compare(word=""):
    faults = [fault for fault in FAULTS if word in fault]
    with Lab() as lab:
        lab.start_providers()
        primaries = {(contender, fault): Primary(lab, fault) for fault in faults for contender in CONTENDERS}
        rows = uvloop.run(measure_all(lab, faults, primaries, start_gateways(lab, primaries)))
    columns = [
        "Primary",
        "Gateway",
        "Served whole",
        "p50 (ms)",
        "p99 (ms)",
        "Mean added (ms)",
        "Sent to it",
        "Back after (s)",
    ]
    print_table(f"{RATE * OUTAGE} requests in an outage of {OUTAGE} s", columns, rows)


def main() -> None:
    run_isolated("benchmarks.served.compare", *(sys.argv[1:] if __name__ == "__main__" else []))


if __name__ == "__main__":
    main()
