"""Everything that follows from the config, the environment and the key files. A reload replaces it whole."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stopline.redaction import Redactor
from stopline.relay.upstream import Upstream
from stopline_gateway.access.credentials import kept_token, redactor_for, tokens_from
from stopline_gateway.access.tokens import Access, Identity, Role
from stopline_gateway.config.file import Config
from stopline_gateway.config.relay import key_values, resolve_upstreams


@dataclass(frozen=True)
class Settings:
    config: Config
    environment: Mapping[str, str] = field(repr=False)
    access: Access
    redactor: Redactor
    upstreams: Mapping[str, Upstream] = field(repr=False)
    admin_token: str = field(repr=False)


def settings_from(config: Config, environment: Mapping[str, str]) -> Settings:
    """Raises `StartupError` if a key or token is missing."""
    upstreams = resolve_upstreams(config.upstreams, config.relay, environment)
    tokens = tokens_from(config, environment)
    admin = next((token for token, holder in tokens.items() if holder.role is Role.ADMIN), "") or kept_token()
    tokens[admin] = Identity(Role.ADMIN)
    redactor = redactor_for(config, environment, *tokens, *key_values(upstreams))
    return Settings(config, environment, Access(tokens, config.allowed_hosts), redactor, upstreams, admin)
