"""Who may do what: tokens, the cookie that stands for one, and the guard against web pages."""

import hashlib
import hmac
import ipaddress
import time
from collections.abc import Iterable, Mapping
from enum import Enum, StrEnum, auto
from functools import lru_cache

from aiohttp import web

COOKIE = "stopline_session"
COOKIE_SECONDS = 30 * 86400


class Permission(Enum):
    READ = auto()
    RUN = auto()
    REPORT = auto()
    RELAY = auto()


class Role(StrEnum):
    ADMIN = "admin"
    READ = "read"
    REPORT = "report"
    RELAY = "relay"

    def may(self, permission: Permission) -> bool:
        return self is Role.ADMIN or self.name == permission.name


TOKEN_VARIABLES = {
    Role.ADMIN: "STOPLINE_TOKEN",
    Role.READ: "STOPLINE_READ_TOKEN",
    Role.REPORT: "STOPLINE_REPORT_TOKEN",
    Role.RELAY: "STOPLINE_RELAY_TOKEN",
}


class Access:
    def __init__(self, tokens: Mapping[Role, str], allowed_hosts: Iterable[str] = ()) -> None:
        self._digests = {role: _digest(token) for role, token in tokens.items()}
        self._allowed_hosts = {host_name(host.lower()) for host in allowed_hosts}

    def role_of(self, token: str) -> Role | None:
        offered = _digest(token)  # of one length, so that not even a token's length shows in the timing
        matches = [role for role, digest in self._digests.items() if hmac.compare_digest(digest, offered)]
        return matches[0] if matches else None

    def role_behind(self, request: web.Request) -> Role | None:
        """The role of the request's bearer token or, if it sends none, of its cookie."""
        if (authorization := request.headers.get("Authorization")) is not None:
            scheme, _, token = authorization.partition(" ")
            return self.role_of(token.strip()) if scheme.lower() == "bearer" else None
        expires, _, signature = request.cookies.get(COOKIE, "").partition(".")
        for role in self._digests:
            if hmac.compare_digest(_digest(signature), _digest(self._signature(role, expires))):
                return role if int(expires) > time.time() else None
        return None

    def sign_in(self, role: Role, request: web.Request, response: web.StreamResponse) -> None:
        # Browsers send a cookie to every port of its host, so it holds a signature and not the token.
        expires = str(int(time.time()) + COOKIE_SECONDS)
        response.set_cookie(
            COOKIE,
            f"{expires}.{self._signature(role, expires)}",
            max_age=COOKIE_SECONDS,
            httponly=True,
            samesite="Strict",
            secure=request.secure or request.headers.get("X-Forwarded-Proto") == "https",
        )

    def _signature(self, role: Role, expires: str) -> str:
        return hmac.new(self._digests[role], b"cookie" + _digest(expires), "sha256").hexdigest()

    def browser_refusal(self, request: web.Request, *, page: bool = False) -> str | None:
        """Why this request may be another site's doing. Other sites may still link to a `page`."""
        headers = request.headers
        host = headers.get("Host", "").lower()
        if not _cannot_be_rebound(host) and host_name(host) not in self._allowed_hosts:
            local = request.get_extra_info("sockname")
            if not local or ipaddress.ip_address(local[0]).is_loopback:
                return f"the host {host[:100]!r} is not this gateway's: add it to allowed_hosts if it is"
        site = headers.get("Sec-Fetch-Site")  # browsers set it, and pages cannot
        origin = headers.get("Origin")
        if site is not None and site not in ("same-origin", "none"):
            if not (page and headers.get("Sec-Fetch-Mode") == "navigate" and origin is None):
                return "pages of other sites may not use this gateway"
        elif origin is not None and origin.lower().partition("://")[2] != host and site != "same-origin":
            return f"pages of {origin[:100]!r} may not use this gateway"
        return None


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def host_name(host: str) -> str:
    """A Host header without its port or brackets."""
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


@lru_cache(maxsize=64)
def _cannot_be_rebound(host: str) -> bool:
    """A site can point its own DNS name at our loopback port, but it cannot own these."""
    name = host_name(host)
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name in ("", "localhost") or name.endswith(".localhost")
    return True
