"""The tap: a private relay that only listens, to learn what an agent doesn't tell."""

import os
import secrets
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit, urlunsplit

from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from stopline.redaction import Redactor
from stopline.relay import headers as policy
from stopline.relay.choices import UpstreamChoice
from stopline.relay.engine import Engine
from stopline.relay.failed_try import judge
from stopline.relay.inbound import Inbound, RefusedError
from stopline.relay.limits import TryLimits
from stopline.relay.outbound import as_tapped
from stopline.relay.replies import refusal_response
from stopline.relay.transfer import CallerGoneError, Transfer
from stopline.relay.upstream import Upstream
from stopline.runs.observations import FailureReported, Observe, Source, StepFinished
from stopline.urls import proxy_for
from stopline.wires.wire import OwnError

# Where Node, Codex, requests, curl and OpenSSL are told of a company's own certificate authority.
_AUTHORITY_VARIABLES = (
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "SSL_CERT_FILE",
)


class Tap:
    """Holds nothing, retries nothing and adds no header. What breaks upstream breaks for the agent."""

    def __init__(self, engine: Engine, observe: Observe, environment: Mapping[str, str]) -> None:
        self.requests = 0
        self.clients: set[str] = set()  # the first word of each User-Agent
        self.origin = ""
        self._engine = engine
        self._observe = observe
        self._environment = environment
        self._routes: dict[str, Upstream] = {}

    def route(self, base_url: str) -> str:
        """A loopback URL that stands for `base_url`. Raises ValueError if that is not an HTTP URL."""
        url = URL(base_url.strip())
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("the provider's base URL must start with http:// or https://")
        # Unguessable, because other users of this machine can reach the port.
        name, origin = secrets.token_hex(8), str(url.origin())
        proxy = proxy_for(origin, self._environment)
        self._routes[name] = Upstream(url.host, origin, proxy=proxy)
        # The path stays in the URL: SDKs and agents look at how it ends, and so do the wires.
        parts = urlsplit(base_url.strip())
        # So does a password, which the agent turns into a header in its own way.
        login = "".join(parts.netloc.rpartition("@")[:2])
        return urlunsplit(
            ("http", login + urlsplit(self.origin).netloc, f"/{name}{parts.path}", parts.query, "")
        )

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        target = request.rel_url.raw_path_qs
        name = target[1:17]
        if (upstream := self._routes.get(name)) is None:
            return refusal_response(RefusedError(404, "The tap has no such route."))
        inbound = Inbound(request, target[17:])
        try:
            if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            await self._engine.admit(inbound)
            self.requests += 1
            if len(self.clients) < 100:
                self.clients.add(request.headers.get("user-agent", "").partition("/")[0][:100])
            transfer = Transfer(inbound, upstream, TryLimits(), self)
            transfer.verbatim, transfer.tell = True, self._report
            await self._engine.run(transfer, as_tapped(inbound, upstream))
        except RefusedError as refusal:
            return refusal_response(refusal)
        except CallerGoneError:
            return web.Response(status=499)  # for no one: the connection is gone
        finally:
            self._engine.release(inbound)
        if transfer.broken:
            transfer.abort()
        return transfer.response() if transfer.answer is not None else web.Response(status=502)

    def caller_headers(self, transfer: Transfer) -> CIMultiDict[str]:
        assert transfer.answer is not None
        return policy.for_caller(transfer.answer.headers, policy.NOT_FOR_TAPPED_CALLER, verbatim=True)

    def begun(self, transfer: Transfer) -> None:
        self._engine.forget_body(transfer.inbound)

    def _report(self, transfer: Transfer) -> None:
        if transfer.inbound.wire is None:
            return
        if transfer.fault is None:
            if transfer.reading and transfer.reading.whole and transfer.reading.recognised:
                self._observe(StepFinished(tapped=True))
            return
        choice = UpstreamChoice(transfer.upstream, None, "", is_fallback=False)
        _, _, fault, verdict, _ = judge(choice, transfer, transfer.fault, Redactor())
        if fault.kind is None:
            self._observe(FailureReported(fault.report, Source.TAP, fault.status, transfer.error_headers))
        elif not fault.oversized:  # our limits bind only our own reading
            self._observe(FailureReported(OwnError(502, fault.kind, verdict.detail).fields(), Source.TAP))


def _trust_of(environment: Mapping[str, str]) -> ssl.SSLContext | None:
    """The tap connects in the agent's place, so it must trust what the agent was told to trust."""
    if not (files := set(filter(None, map(environment.get, _AUTHORITY_VARIABLES)))):
        return None
    context = ssl.create_default_context()
    for file in files:
        with suppress(OSError):  # Node, too, goes on without a file that it cannot load
            context.load_verify_locations(file)
    return context


@asynccontextmanager
async def open_tap(observe: Observe, environment: Mapping[str, str] = os.environ) -> AsyncIterator[Tap]:
    """`environment` is where the tap looks for HTTPS_PROXY, NODE_EXTRA_CA_CERTS and their kin."""
    async with Engine(trust=_trust_of(environment)) as engine:
        tap = Tap(engine, observe, environment)
        server = web.Server(tap.handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            tap.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield tap
        finally:
            await runner.cleanup()
