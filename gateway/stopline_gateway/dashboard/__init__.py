"""Serves the dashboard's files. They hold no data, so they need no token."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import Route, add_routes

_STATIC = Path(__file__).parent / "static"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # so innerHTML and its kin throw
    "trusted-types live-worker",  # which gives one script's address, and no markup
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class _File(NamedTuple):
    body: bytes
    media_type: str
    etag: str


def install(app: web.Application, gateway: Gateway) -> None:
    # Read once, so that an upgrade on disk never mixes new files with this process's API.
    page = (_STATIC / "index.html").read_text(encoding="utf-8")
    files = {
        path.relative_to(_STATIC).as_posix(): _read(path)
        for path in _STATIC.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }

    async def index(gateway: Gateway, request: web.Request) -> web.StreamResponse:
        # This saves the page a request that must fail. A link from another site comes without the cookie.
        direct = request.headers.get("Sec-Fetch-Site") in ("none", "same-origin")
        signed_out = direct and gateway.access.identity_behind(request) is None
        text = page.replace("<body>", "<body data-signed-out>") if signed_out else page
        headers = _HEADERS | {"Cache-Control": "no-store"}
        return web.Response(text=text, content_type="text/html", headers=headers)

    async def static(_: Gateway, request: web.Request) -> web.StreamResponse:
        if (file := files.get(request.match_info["path"])) is None:
            raise Problem(404, "the dashboard has no such file")
        headers = _HEADERS | {"Cache-Control": "no-cache", "ETag": f'"{file.etag}"'}
        if any(held.value == file.etag for held in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        return web.Response(body=file.body, content_type=file.media_type, charset="utf-8", headers=headers)

    add_routes(
        app,
        [
            Route("GET", "/", index, None, "The dashboard"),
            Route("GET", "/static/{path:.+}", static, None, "The dashboard's files"),
        ],
    )


def _read(path: Path) -> _File:
    body = path.read_bytes()
    return _File(body, _MEDIA_TYPES[path.suffix], hashlib.sha256(body).hexdigest()[:16])
