"""Streaming through a gateway. A stream that does not arrive whole fails the measurement."""

import asyncio
import json
import re
import statistics
import time
from typing import NamedTuple

import aiohttp

from benchmarks.relay_peers import KEY

WORD = re.compile(rb'"word(\d+) "')
ENDINGS = {
    "chat": b"[DONE]",
    "messages": b"message_stop",
    "responses": b"response.completed",
    "gemini": b"STOP",
}


class BrokenStreamError(Exception):
    pass


class Load(NamedTuple):
    scenario: str
    streams: int = 50
    wire: str = "chat"
    scheme: str = "http"
    prompt_kb: int = 0

    @property
    def deltas(self):
        return int(self.scenario.split("-")[1])


class Caller:
    def __init__(self, server, load):
        self.load = load
        self.door = asyncio.Semaphore(100)  # thousands of streams open one after another, not in one instant
        self.url, headers, model = server.route(load.scheme, load.scenario, load.wire)
        self.headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json", **headers}
        turns = [{"role": "user", "content": "Mend the failing test. " * 43}] * load.prompt_kb
        turns = turns or [{"role": "user", "content": "hi"}]
        prompt = {"input" if load.wire == "responses" else "messages": turns}
        self.body = json.dumps({**prompt, "model": model, "stream": True, "max_tokens": 4096}).encode()

    async def __aenter__(self):
        timeout = aiohttp.ClientTimeout(total=180)
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout)
        return self

    async def __aexit__(self, _, error, __):
        await self.session.close()
        if isinstance(error, aiohttp.ClientError | TimeoutError):
            raise BrokenStreamError(repr(error))

    async def begin(self, first=b"word0"):
        """A response that has reached its first content, and its bytes so far."""
        async with self.door:
            response, received = await self.session.post(self.url, data=self.body, headers=self.headers), b""
        while first not in received:
            if not (piece := await response.content.readany()):
                raise BrokenStreamError(f"{response.status} {received[-300:]}")
            received += piece
        return response, received

    async def stream(self):
        """Returns the seconds until the first content."""
        started = time.perf_counter()
        response, received = await self.begin()
        waited = time.perf_counter() - started
        received += await response.content.read()
        words = list(map(int, WORD.findall(received)))
        if words != list(range(self.load.deltas)) or ENDINGS[self.load.wire] not in received:
            raise BrokenStreamError(f"{len(words)} deltas, then {received[-300:]}")
        return waited


async def cpu_per_request(server, load, requests):
    """The server's CPU seconds for each of so many requests."""
    remaining = iter(range(requests))

    async def work(caller):
        for _ in remaining:
            await caller.stream()

    async with Caller(server, load) as caller:
        before = server.usage()[0]
        await asyncio.gather(*(work(caller) for _ in range(load.streams)))
    await asyncio.sleep(0.1)  # for work that it does after the last byte
    return (server.usage()[0] - before) / requests


async def time_to_first_content(server, load, requests):
    async with Caller(server, load) as caller:
        return statistics.median([await caller.stream() for _ in range(requests)])


async def memory_with_open_streams(server, load):
    """Resident megabytes at a moment when every stream has begun and none has ended."""
    async with Caller(server, load) as caller:
        responses = await asyncio.gather(*(caller.begin(b"The ") for _ in range(load.streams)))
        megabytes = server.usage()[1]
        for response, _ in responses:
            response.close()
    return megabytes
