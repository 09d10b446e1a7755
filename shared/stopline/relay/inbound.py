"""A caller's request, and what can be read from it."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial
from time import monotonic
from typing import TypeVar

from aiohttp import web

from stopline.relay import headers as policy
from stopline.relay.paths import PathKind, endpoint_of, is_allowed
from stopline.relay.upstream import Upstream
from stopline.wires import state_beside_wires
from stopline.wires.request import RequestBody, has_more_marks

T = TypeVar("T")

LONGEST_MODEL_NAME = 200
LARGE_BODY_BYTES = 1 << 20  # a larger body is read in a thread, so that other streams get their turns
_MANY_VALUES = 20_000  # and so is a prompt with more values than this
_NO_BODY = RequestBody(b"{}")


class RefusedError(Exception):
    """The relay's own answer to a request that it will not send on."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Inbound:
    """`target` is the rest of the path and the query, exactly as the caller spelled them."""

    def __init__(self, request: web.BaseRequest, target: str) -> None:
        self.request = request
        self.arrived = monotonic()
        self.path, _, self.query = target.partition("?")
        self.endpoint = endpoint_of(request.method, self.path)
        self.wire = self.endpoint.wire
        self.keys = policy.keys_in(request.headers, self.query)
        self.model = self.endpoint.model
        self.body: bytes | bytearray = b""
        self.fields = _NO_BODY
        self.size = 0  # of the body, for as long as it counts against the limit on memory
        self.streaming = False
        self.trusted = False  # may use stored keys
        self.caller = ""  # the name of its token
        self.upstreams: Collection[str] | None = None  # those that its token is limited to
        self.withheld: Collection[str] = ()  # those of `keys` that are the gateway's own tokens
        self._acts: bool | None = None
        self._account: tuple[tuple[str, str], ...] | None = None

    def check(self) -> None:
        if self.request.headers.get("upgrade", "").lower() == "websocket":
            # On this status alone Codex turns to HTTP at once; on others it first retries.
            raise RefusedError(426, "The relay does not carry WebSockets. Use HTTP.")
        if self.endpoint.escapes:
            raise RefusedError(400, "The path must not hold a '.' or '..' segment.")

    async def read_fields(self) -> None:
        if self.wire or self.endpoint.kind is PathKind.INFERENCE:
            large = self.size > LARGE_BODY_BYTES
            fields = await asyncio.to_thread(RequestBody, self.body) if large else RequestBody(self.body)
            self.fields = fields
            self.streaming = fields.get("stream") is True or ":stream" in self.path
            model = self.model or fields.get("model")
            self.model = model[:LONGEST_MODEL_NAME] if type(model) is str else ""

    def forget_body(self) -> None:
        self.body, self.fields, self.size = b"", _NO_BODY, 0

    def may_spend_keys_of(self, upstream: Upstream) -> bool:
        """Whether the path is one that the upstream's stored keys serve."""
        if policy.overrides_method(self.request.headers, self.query):
            return False
        return self.endpoint.kind is not PathKind.OTHER or is_allowed(
            upstream.allow_paths, self.request.method, self.path
        )

    async def acts_on_provider(self) -> bool:
        """Whether a request that the provider has accepted could act twice if sent again."""
        if self._acts is None:
            if (wire := self.wire) is None:
                self._acts = self.endpoint.kind is PathKind.OTHER and self.request.method not in (
                    "GET",
                    "HEAD",
                )
            else:
                self._acts = (
                    not self.fields.readable or await self._read(wire.runs_tools) or self.fields.too_dense
                )
        return self._acts

    async def named_state(self) -> list[str]:
        """What the request needs from one account's storage. A body that we cannot read may need anything."""
        if self.wire is None and self.endpoint.kind is not PathKind.INFERENCE:
            return self.path.split("/") if self.endpoint.kind is PathKind.OTHER else []
        if self.wire is None and "multipart" in self.request.content_type:  # an upload brings its own files
            return []
        if not self.fields.readable and (
            self.size > LARGE_BODY_BYTES or "content-encoding" in self.request.headers
        ):
            return [""]
        find = self.wire.named_state if self.wire else partial(state_beside_wires, self.path)
        named = await self._read(lambda fields: list(find(fields)))
        return [*named, ""] if self.fields.too_dense else named

    async def found_in_body(self, texts: list[str]) -> list[str]:
        return await self._read(lambda _: [it for it in texts if it.encode(errors="replace") in self.body])

    @property
    def account_headers(self) -> tuple[tuple[str, str], ...]:
        if self._account is None:
            self._account = policy.account_headers(self.request.headers)
        return self._account

    @property
    def sender(self) -> int:
        """Tells callers apart, as far as their tokens and keys do."""
        return hash((self.caller, *self.keys))

    def secrets(self) -> list[str]:
        return [*self.keys, *policy.secrets_in(self.request.headers, self.query)]

    async def _read(self, read: Callable[[RequestBody], T]) -> T:
        if self.size > LARGE_BODY_BYTES or has_more_marks(_MANY_VALUES, self.body):
            return await asyncio.to_thread(read, self.fields)
        return read(self.fields)
