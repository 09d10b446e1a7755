"""The `[relay]` and `[upstreams]` tables of the config."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field
from yarl import URL

from stopline.relay import upstream
from stopline.relay.upstream import BUILT_IN, Upstream
from stopline.urls import proxy_for
from stopline_gateway.config.types import Count, Duration, HttpUrl, Name, Section, Variable
from stopline_gateway.errors import StartupError

Hold = Annotated[Duration, Field(ge=0)]
Stall = Annotated[Duration, Field(gt=0)]
Retries = Annotated[int, Field(ge=0, le=10, strict=True)]


class RelayConfig(Section):
    """`hold`, `stall` and `retries` serve every upstream that does not set its own."""

    hold: Hold = upstream.HOLD_SECONDS
    stall: Stall = upstream.STALL_SECONDS
    retries: Retries = upstream.RETRIES
    requests: Count = upstream.MAX_REQUESTS
    buffered_bytes: Count = upstream.MAX_BUFFERED_BYTES


class UpstreamConfig(Section):
    url: HttpUrl | None = None  # only a built-in upstream may leave it out
    fallback: tuple[Name, ...] = ()
    api_key_env: Variable | None = None
    api_key_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    model: str | None = Field(None, min_length=1)
    hold: Hold | None = None
    stall: Stall | None = None
    retries: Retries | None = None


def upstream_names(upstreams: Mapping[str, UpstreamConfig]) -> list[str]:
    return list(dict.fromkeys([*upstreams, *BUILT_IN]))


def check_upstreams(upstreams: Mapping[str, UpstreamConfig]) -> None:
    names = upstream_names(upstreams)
    for name, table in upstreams.items():
        if table.url is None and name not in BUILT_IN:
            raise ValueError(f"upstreams.{name} needs a url")
        if table.api_key_header and not table.api_key_env:
            raise ValueError(f"upstreams.{name} has api_key_header, which needs api_key_env")
        if len({name, *table.fallback}) <= len(table.fallback):
            raise ValueError(f"upstreams.{name}.fallback names an upstream twice, or itself")
        for other in table.fallback:
            if other not in names:
                raise ValueError(
                    f"upstreams.{name}.fallback: no upstream {other!r} (known: {', '.join(names)})"
                )


def resolve_upstreams(
    upstreams: Mapping[str, UpstreamConfig], relay: RelayConfig, environment: Mapping[str, str]
) -> dict[str, Upstream]:
    """Every upstream, built-in ones included, with its key and proxy from the environment."""
    resolved = {}
    for name in upstream_names(upstreams):
        table = upstreams.get(name) or UpstreamConfig.model_validate({})
        url = str(URL(table.url or BUILT_IN[name])).rstrip("/")
        resolved[name] = Upstream(
            name,
            url,
            table.fallback,
            key=_stored_key(name, table.api_key_env, environment) if table.api_key_env else None,
            key_header=table.api_key_header,
            model=table.model,
            proxy=proxy_for(url, environment),
            hold=relay.hold if table.hold is None else table.hold,
            stall=relay.stall if table.stall is None else table.stall,
            retries=relay.retries if table.retries is None else table.retries,
        )
    return resolved


def _stored_key(name: str, variable: str, environment: Mapping[str, str]) -> str:
    key = environment.get(variable, "").strip()
    if not key:
        raise StartupError(f"upstreams.{name}.api_key_env names {variable}, which is not set")
    if not (key.isascii() and key.isprintable()):
        raise StartupError(f"{variable}, the key of upstreams.{name}, holds a character that no key has")
    return key
