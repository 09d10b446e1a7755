"""Callers and subscribers for the gateway's benchmark, cheap enough to leave it the CPU."""

import asyncio
import re
import time

import aiohttp
import uvloop

from tests.support.gateway import TOKEN, bearer, record

CALLERS = 64
SETTLE_SECONDS = 2
_STAMP = re.compile(rb"@([0-9]{10}\.[0-9]{6});")


def start_runs(urls, prompt, count, wait=True):
    path = f"/v1/runs?wait={str(wait).lower()}"
    return uvloop.run(_call(urls, count, lambda: ("POST", path, {"agent": "bench", "prompt": prompt})))


def report_runs(urls, prompt, count):
    def request():
        reported = record(prompt=prompt)
        return "PUT", f"/v1/runs/{reported['id']}", reported

    return uvloop.run(_call(urls, count, request))


async def _call(urls, count, request):
    numbers, runs = iter(range(count)), []

    async def caller(session):
        for number in numbers:
            method, path, body = request()
            async with session.request(method, urls[number % len(urls)] + path, json=body) as response:
                runs.append((await response.json())["id"])

    async with aiohttp.ClientSession(headers=bearer(TOKEN), raise_for_status=True) as session:
        await asyncio.gather(*(caller(session) for _ in range(CALLERS)))
    return runs


def delays(port, paths, duration):
    """For each read of each subscriber, the age of the first delta in it, which is its oldest."""
    found = []

    class Subscriber(asyncio.Protocol):
        def data_received(self, data):
            if stamp := _STAMP.search(data):
                found.append(time.time() - float(stamp[1]))

    async def listen():
        transports = []
        for path in paths:
            transport, _ = await asyncio.get_running_loop().create_connection(Subscriber, "127.0.0.1", port)
            transport.write(
                f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
            )
            transports.append(transport)
        await asyncio.sleep(SETTLE_SECONDS)
        found.clear()  # connecting, and catching up
        await asyncio.sleep(duration)
        assert not any(transport.is_closing() for transport in transports), "a subscriber was dropped"
        for transport in transports:
            transport.close()

    uvloop.run(listen())
    return found
