"""An asyncio server that runs in a thread for the length of a `with` block."""

import asyncio
import threading
from concurrent.futures import Future


class ThreadedServer:
    """A subclass has `async def _serve(ready)`, which gives `ready` its URL and serves until `_stop`."""

    def __enter__(self):
        ready, self._stop = Future(), Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        self.url = ready.result(timeout=60)
        return self

    def __exit__(self, *_):
        if not self._stop.done():
            self._stop.set_result(None)
        self._thread.join()
