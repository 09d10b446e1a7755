"""The simulator, served from a thread."""

import asyncio
import threading
import uuid
from concurrent.futures import Future

import httpx

from stopline.simulator import serving


class Simulator:
    """A context manager. `origin` is where it listens."""

    def __init__(self, port=0):
        self._port = port

    def __enter__(self):
        ready, self._stop = Future(), Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        self.origin = ready.result(timeout=60)
        self._client = httpx.Client(base_url=self.origin, trust_env=False, verify=False, timeout=60)
        return self

    def __exit__(self, *_):
        self._client.close()
        self._stop.set_result(None)
        self._thread.join()

    def url(self, scenario, tag=None):
        """A base URL without `/v1`, under a fresh tag unless one is given."""
        return f"{self.origin}/s/{scenario}/{tag or uuid.uuid4().hex[:12]}"

    def requests(self, url):
        """The log of that URL's tag (see docs/simulator.md), with keys unmasked."""
        tag = httpx.URL(url).path.split("/")[3]
        return self._client.get(f"/log/{tag}").raise_for_status().json()

    def store(self, body, status=None, headers=None):
        """Store a response, and give the fault that plays it. With no status it is a frame in a stream."""
        name = uuid.uuid4().hex[:12]
        payload = {"status": status, "headers": headers, "body": body}
        self._client.put(f"/payload/{name}", json=payload).raise_for_status()
        return f"payload,id={name}"

    async def _serve(self, ready):
        try:
            async with serving(self._port, show_keys=True) as origin:
                ready.set_result(origin)
                await asyncio.wrap_future(self._stop)
        except OSError as error:
            ready.set_exception(error)
