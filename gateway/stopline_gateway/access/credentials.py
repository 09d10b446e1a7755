"""The gateway's own secrets: which they are, and keeping them from agents and from every output."""

import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from stopline import known_secrets
from stopline.redaction import Redactor
from stopline_gateway.access.tokens import TOKEN_VARIABLES, Identity, Role
from stopline_gateway.config import defaults
from stopline_gateway.config.file import AgentConfig, CallerConfig, Config
from stopline_gateway.errors import StartupError


def tokens_from(config: Config, environment: Mapping[str, str]) -> dict[str, Identity]:
    """Each token, with its holder."""
    holders = [(variable, Identity(role)) for role, variable in TOKEN_VARIABLES.items()]
    for name, caller in config.callers.items():
        identity = Identity(Role.CALLER, name, frozenset(caller.agents), frozenset(caller.upstreams))
        holders.append((caller.token_env or f"the token of callers.{name}", identity))
    tokens: dict[str, Identity] = {}
    for source, identity in holders:
        token = environment.get(source, "").strip()  # a mounted secret often ends in a newline
        if identity.caller:
            token = token or _token_in_file(identity.caller, config.callers[identity.caller])
        if token in tokens:
            raise StartupError(f"{source} equals another of the gateway's tokens: give each its own")
        if token:
            tokens[token] = identity
    starter = next((name for name, caller in config.callers.items() if caller.agents), None)
    if starter and Identity(Role.ADMIN) not in tokens.values():
        raise StartupError(
            "set STOPLINE_TOKEN to a new random text: otherwise the operator's token is kept in a file,"
            f" which callers.{starter} could have its agent read"
        )
    return tokens


def _token_in_file(name: str, caller: CallerConfig) -> str:
    if not caller.token_file:
        raise StartupError(f"callers.{name}.token_env names {caller.token_env}, which is not set")
    try:
        token = Path(caller.token_file).read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StartupError(f"callers.{name}: cannot read {caller.token_file}: {error.strerror}") from None
    if not re.fullmatch(r"[!-~]+", token):
        raise StartupError(f"callers.{name}: {caller.token_file} should hold one token and nothing else")
    return token


def kept_token() -> str:
    """The token in the private file, which is made on first use."""
    path = defaults.token_file()
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                os.fsync(draft.fileno())
                path.hardlink_to(Path(draft.name))  # whole or absent, even if two gateways start together
        token = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise StartupError(f"cannot keep a token in {path} ({error}): set STOPLINE_TOKEN") from None
    if not token:
        raise StartupError(f"{path} is empty: delete it, or set STOPLINE_TOKEN")
    return token


def agent_environments(config: Config, environment: Mapping[str, str]) -> dict[str, dict[str, str]]:
    withheld = {"STOPLINE_DATABASE", "PGPASSFILE", *_secret_variables(config)}
    # The same under another name, as after `--database "$DATABASE_URL"`. The relay's token and the
    # upstreams' keys are not among these, since one in ANTHROPIC_API_KEY is there for the agent.
    values = {token for token, holder in tokens_from(config, environment).items() if not _only_relays(holder)}
    if any(_passwords(config.database)):
        values.add(config.database.strip())
    withheld |= {name for name, value in environment.items() if value.strip() in values}
    return {name: _inherited(agent, environment, withheld) for name, agent in config.agents.items()}


def _inherited(agent: AgentConfig, environment: Mapping[str, str], withheld: set[str]) -> dict[str, str]:
    withheld = (withheld | agent.fallback_variables) - set(agent.pass_env)
    return {name: value for name, value in environment.items() if name not in withheld} | agent.env


def _only_relays(holder: Identity) -> bool:
    return holder.role is Role.RELAY or (holder.role is Role.CALLER and not holder.agents)


def redactor_for(config: Config, environment: Mapping[str, str], *more: str) -> Redactor:
    fallbacks = {name for agent in config.agents.values() for name in agent.fallback_variables}
    known = [environment.get(name, "").strip() for name in _secret_variables(config) | fallbacks]
    for agent in config.agents.values():
        known += known_secrets.in_environment(agent.env)
        for command in (agent.command, agent.verify):
            known += known_secrets.in_arguments(command)
    return Redactor.from_environment(environment, [*known, *_passwords(config.database), *more])


def _secret_variables(config: Config) -> set[str]:
    return {
        *TOKEN_VARIABLES.values(),
        "PGPASSWORD",
        *(caller.token_env for caller in config.callers.values() if caller.token_env),
        *(variable for upstream in config.upstreams.values() for variable in upstream.api_key_env),
        *(agent.password_env for agent in config.agents.values() if agent.opencode),
    }


def _passwords(database: str) -> list[str]:
    try:
        parts = urlsplit(database)
    except ValueError:
        return [database]
    written = parts.password or ""
    return [written, unquote(written), *parse_qs(parts.query).get("password", [])]
