"""An upstream that sends exactly the bytes that a test gives it, for what the simulator cannot say."""

import contextlib
import json
import socket
import struct
import threading
import uuid
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

RESET = object()  # break the connection
HANG = object()  # send nothing more, until the other side leaves
HANG_UP = object()  # close the connection politely, but with the response unfinished
END = b"0\r\n\r\n"


def head(status, headers):
    lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode()


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def reply(status, body, headers=None):
    """A whole response. The body is bytes, text, or else made JSON."""
    if not isinstance(body, bytes):
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
    given = {name.lower(): value for name, value in (headers or {}).items()}
    return [head(status, {"content-type": "application/json", **given, "content-length": len(body)}) + body]


def stream(*steps, headers=None, end=END):
    """A chunked 200. A step is bytes, an iterator of bytes, or a `threading.Event` to wait for."""
    headers = {"content-type": "text/event-stream", **(headers or {}), "transfer-encoding": "chunked"}
    framed = [
        chunk(step)
        if isinstance(step, bytes)
        else step
        if isinstance(step, threading.Event)
        else map(chunk, step)
        for step in steps
    ]
    return [head(200, {name: value for name, value in headers.items() if value}), *framed, end]


class Seen(NamedTuple):
    place: str
    method: str
    target: str  # what follows the tag
    headers: dict
    body: bytes
    over: threading.Event  # the response is sent, or the relay has hung up


class ScriptedUpstream:
    """Serves `/PLACE/TAG/…`, so that one server can stand for several upstreams."""

    def __init__(self, tls=None):
        self._scripts = {}
        self._seen = defaultdict(list)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.upstream = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def script(self, **responses_by_place):
        """Returns a new tag. Each place plays its responses in turn, and repeats the last."""
        tag = uuid.uuid4().hex[:12]
        self._scripts[tag] = {place: list(responses) for place, responses in responses_by_place.items()}
        return tag

    def seen(self, tag):
        return list(self._seen[tag])

    def places(self, tag):
        return [request.place for request in self._seen[tag]]

    def next_response(self, tag, request):
        self._seen[tag].append(request)
        responses = self._scripts.get(tag, {}).get(request.place) or [reply(418, "no script")]
        return responses.pop(0) if len(responses) > 1 else responses[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def play(self):
        _, place, rest = self.path.split("/", 2)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(place, self.command, rest[12:], headers, body, threading.Event())
        try:
            for step in self.server.upstream.next_response(rest[:12], seen):
                self.take(step)
        finally:
            seen.over.set()

    do_GET = do_POST = do_HEAD = do_DELETE = play  # noqa: N815

    def take(self, step):
        if step is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
            self.close_connection = True
        elif step is HANG_UP:
            self.close_connection = True
        elif step is HANG:
            self.rfile.read(1)
            self.close_connection = True
        elif isinstance(step, threading.Event):
            step.wait(120)
        else:
            for data in [step] if isinstance(step, bytes) else step:
                self.wfile.write(data)
