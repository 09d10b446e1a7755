"""Everything that follows from the config, the environment and the key files. A reload replaces it whole."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stopline.redaction import Redactor
from stopline.relay.upstream import Upstream
from stopline_gateway.access.credentials import redactor_for
from stopline_gateway.access.tokens import Access, Role
from stopline_gateway.config.file import Config
from stopline_gateway.config.relay import resolve_upstreams


@dataclass(frozen=True)
class Settings:
    config: Config
    environment: Mapping[str, str] = field(repr=False)
    access: Access
    redactor: Redactor
    upstreams: Mapping[str, Upstream] = field(repr=False)


def settings_from(config: Config, environment: Mapping[str, str], tokens: Mapping[Role, str]) -> Settings:
    """Raises `StartupError` if a key or token is missing."""
    upstreams = resolve_upstreams(config.upstreams, config.relay, environment)
    redactor = redactor_for(config, environment, *tokens.values())
    return Settings(config, environment, Access(tokens, config.allowed_hosts), redactor, upstreams)
