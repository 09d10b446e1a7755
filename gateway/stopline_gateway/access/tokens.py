"""Who may do what: tokens, the cookie that stands for one, and the guard against web pages."""

import hashlib
import hmac
import ipaddress
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import lru_cache

from aiohttp import web

COOKIE_SECONDS = 30 * 86400


class Permission(Enum):
    READ = auto()  # everything in the journal
    READ_OWN = auto()  # for a route that shows a caller its own runs only
    RUN = auto()
    REPORT = auto()
    RELAY = auto()
    MANAGE = auto()


class Role(StrEnum):
    ADMIN = "admin"
    READ = "read"
    REPORT = "report"
    RELAY = "relay"
    CALLER = "caller"

    def may(self, permission: Permission) -> bool:
        return permission in _PERMISSIONS[self]

    @property
    def token_name(self) -> str:
        return TOKEN_VARIABLES.get(self, "a caller's token")


_PERMISSIONS = {
    Role.ADMIN: set(Permission),
    Role.READ: {Permission.READ, Permission.READ_OWN},
    Role.REPORT: {Permission.REPORT},
    Role.RELAY: {Permission.RELAY},
    Role.CALLER: {Permission.READ_OWN, Permission.RUN, Permission.RELAY},
}
TOKEN_VARIABLES = {
    Role.ADMIN: "STOPLINE_TOKEN",
    Role.READ: "STOPLINE_READ_TOKEN",
    Role.REPORT: "STOPLINE_REPORT_TOKEN",
    Role.RELAY: "STOPLINE_RELAY_TOKEN",
}


@dataclass(frozen=True, slots=True)
class Identity:
    """Who holds a token. Only a caller has a name, and is limited to some agents and upstreams."""

    role: Role
    caller: str | None = None
    agents: frozenset[str] = frozenset()
    upstreams: frozenset[str] = frozenset()

    def has_agent(self, agent: str) -> bool:
        return self.caller is None or agent in self.agents

    def may_relay_to(self, upstream: str) -> bool:
        return self.role.may(Permission.RELAY) and (self.caller is None or upstream in self.upstreams)


class Access:
    def __init__(self, tokens: Mapping[str, Identity], allowed_hosts: Iterable[str] = ()) -> None:
        # Looked up by digest, so the time that a lookup takes tells nothing about a token.
        self._identities = {_digest(token): identity for token, identity in tokens.items()}
        self._digests = {_cookie_subject(identity): digest for digest, identity in self._identities.items()}
        self._cookie_suffix = _signature(self._digests.get(Role.ADMIN, b""), "name")[:4]
        self._allowed_hosts = {host_name(host.lower()) for host in allowed_hosts}

    def identify(self, token: str) -> Identity | None:
        return self._identities.get(_digest(token))

    def identity_behind(self, request: web.Request) -> Identity | None:
        """The holder of the request's bearer token or, if it sends none, of its cookie."""
        if (authorization := request.headers.get("Authorization")) is not None:
            scheme, _, token = authorization.partition(" ")
            return self.identify(token.strip()) if scheme.lower() == "bearer" else None
        expires, _, rest = request.cookies.get(self._cookie_name(request), "").partition(".")
        signature, _, subject = rest.partition(".")
        digest = self._digests.get(subject)
        if digest and hmac.compare_digest(_digest(signature), _digest(_signature(digest, expires))):
            return self._identities[digest] if expires.isdecimal() and int(expires) > time.time() else None
        return None

    def revokes(self, earlier: "Access") -> bool:
        """Whether a token of the earlier config is gone, or now belongs to someone else."""
        holders = {digest: subject for subject, digest in self._digests.items()}
        return any(holders.get(digest) != subject for subject, digest in earlier._digests.items())

    def sign_in(self, identity: Identity, request: web.Request, response: web.StreamResponse) -> None:
        # Browsers send a cookie to every port of its host, so it holds a signature and not the token.
        expires, subject = str(int(time.time()) + COOKIE_SECONDS), _cookie_subject(identity)
        response.set_cookie(
            self._cookie_name(request),
            f"{expires}.{_signature(self._digests[subject], expires)}.{subject}",
            max_age=COOKIE_SECONDS,
            httponly=True,
            samesite="Strict",
            secure=request.secure or request.headers.get("X-Forwarded-Proto") == "https",
        )

    def sign_out(self, request: web.Request, response: web.StreamResponse) -> None:
        response.del_cookie(self._cookie_name(request))

    def _cookie_name(self, request: web.Request) -> str:
        """Two gateways on one host would otherwise overwrite each other's cookie."""
        port = request.headers.get("Host", "").rpartition(":")[2]
        return f"stopline_session_{port if port.isascii() and port.isdecimal() else ''}_{self._cookie_suffix}"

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


def _cookie_subject(identity: Identity) -> str:
    return f"{identity.role}.{identity.caller}" if identity.caller else identity.role


def _signature(digest: bytes, text: str) -> str:
    return hmac.new(digest, b"cookie" + _digest(text), "sha256").hexdigest()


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
