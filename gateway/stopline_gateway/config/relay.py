"""The `[relay]` and `[upstreams]` tables of the config."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo
from yarl import URL

from stopline.durations import parse_duration
from stopline.relay import upstream
from stopline.relay.paths import allowing
from stopline.relay.upstream import BUILT_IN, HOLD_ALL, StoredKey, Upstream
from stopline.urls import proxy_for
from stopline_gateway.config.types import Count, Duration, HttpUrl, Name, Section, Variable, local_path
from stopline_gateway.errors import StartupError, pattern

T = TypeVar("T")

_LONGEST_KEY_FILE = 64 << 10


def _hold(written: Any) -> float:
    text = str(written).strip().lower()
    if text == "all":
        return HOLD_ALL
    if re.fullmatch(r"0+(?:\.0+)?\s*(?:ms|s)?", text):
        return 0
    try:  # `none` lifts the limit on holding a preamble, which is not the same as holding all
        return min(parse_duration(text), upstream.LONGEST_HOLD_SECONDS)
    except ValueError:
        raise ValueError(f'should be a duration like 10s, or 0, or "all", not {text[:40]!r}') from None


def _one_or_more(written: Any) -> Any:
    if written == []:
        raise ValueError("should name at least one")
    return [written] if isinstance(written, str) else written


def _beside_the_config(path: str, info: ValidationInfo) -> str:
    return str(info.context["folder"] / local_path(path)) if info.context else path


def _allowed_path(entry: str) -> str:
    if not re.fullmatch(r"\s*(?:[A-Za-z]+ +)?[/*][^\s?#]*\s*", entry):
        raise ValueError('should be a path with no query, like "/v1/files" or "GET /v1/batches/*"')
    return entry


HoldTime = Annotated[float, BeforeValidator(_hold)]
Retries = Annotated[int, Field(ge=0, le=10, strict=True)]
ModelName = Annotated[str, Field(min_length=1)]
KeyFile = Annotated[str, Field(min_length=1), AfterValidator(_beside_the_config)]


class RelayConfig(Section):
    """`hold`, `stall`, `first_content` and `retries` serve every upstream that does not set its own."""

    hold: HoldTime | None = None
    stall: Duration | None = None
    first_content: Duration = math.inf
    retries: Retries = upstream.RETRIES
    requests: Count = upstream.MAX_REQUESTS
    buffered_bytes: Count = upstream.MAX_BUFFERED_BYTES


class UpstreamConfig(Section):
    url: HttpUrl | None = None  # only a built-in upstream may leave it out
    fallback: tuple[Name, ...] = ()
    api_key_env: Annotated[tuple[Variable, ...], BeforeValidator(_one_or_more)] = ()
    api_key_file: Annotated[tuple[KeyFile, ...], BeforeValidator(_one_or_more)] = ()
    api_key_header: str | None = Field(None, pattern=pattern(r"^[A-Za-z0-9-]+$", "should be a header's name"))
    allow_paths: tuple[Annotated[str, AfterValidator(_allowed_path)], ...] = ()
    model: ModelName | None = None
    models: dict[ModelName, ModelName] = Field(default_factory=dict)
    hold: HoldTime | None = None
    stall: Duration | None = None
    first_content: Duration | None = None
    retries: Retries | None = None


def upstream_names(upstreams: Mapping[str, UpstreamConfig]) -> list[str]:
    return list(dict.fromkeys([*upstreams, *BUILT_IN]))


def check_upstreams(upstreams: Mapping[str, UpstreamConfig]) -> None:
    names = upstream_names(upstreams)
    for name, table in upstreams.items():
        keys = (*table.api_key_env, *table.api_key_file)
        if table.url is None and name not in BUILT_IN:
            raise ValueError(f"upstreams.{name} needs a url")
        for setting in ("api_key_header", "allow_paths"):
            if getattr(table, setting) and not keys:
                raise ValueError(f"upstreams.{name} has {setting}, which needs api_key_env or api_key_file")
        if len(set(keys)) < len(keys):
            raise ValueError(f"upstreams.{name} names a key twice")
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
    """Every upstream, built-in ones included, with its keys and proxy from the environment and from files."""
    resolved = {}
    for name in upstream_names(upstreams):
        table = upstreams.get(name) or UpstreamConfig.model_validate({})
        url = str(URL(table.url or BUILT_IN[name])).rstrip("/")
        resolved[name] = Upstream(
            name,
            url,
            table.fallback,
            keys=tuple(_stored_keys(name, table, environment)),
            key_header=table.api_key_header,
            allow_paths=allowing(table.allow_paths),
            model=table.model,
            models=table.models,
            proxy=proxy_for(url, environment),
            hold=_own_or(table.hold, relay.hold),
            stall=_own_or(table.stall, relay.stall),
            first_content=_own_or(table.first_content, relay.first_content),
            retries=_own_or(table.retries, relay.retries),
        )
    return resolved


def key_values(upstreams: Mapping[str, Upstream]) -> list[str]:
    return [key.value for upstream in upstreams.values() for key in upstream.keys]


def _own_or(own: T | None, shared: T) -> T:
    return shared if own is None else own


def _stored_keys(name: str, table: UpstreamConfig, environment: Mapping[str, str]) -> Iterator[StoredKey]:
    for variable in table.api_key_env:
        if not (key := environment.get(variable, "").strip()):
            raise StartupError(f"upstreams.{name}.api_key_env names {variable}, which is not set")
        yield _checked(StoredKey(variable, key), name)
    paths = list(map(Path, table.api_key_file))
    for path in paths:
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                key = file.read(_LONGEST_KEY_FILE).strip()
        except OSError as error:
            raise StartupError(
                f"upstreams.{name}.api_key_file: cannot read {path}: {error.strerror}"
            ) from None
        if not key:
            raise StartupError(f"upstreams.{name}.api_key_file names {path}, which is empty")
        ambiguous = [*table.api_key_env, *(other.name for other in paths)].count(path.name) > 1
        yield _checked(StoredKey(str(path) if ambiguous else path.name, key), name)


def _checked(key: StoredKey, upstream: str) -> StoredKey:
    if not (key.value.isascii() and key.value.isprintable()):
        raise StartupError(
            f"{key.name}, a key of upstreams.{upstream}, holds a line break or another stray character"
        )
    return key
