"""The gateway's TOML config."""

import math
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from stopline.jobs import values
from stopline.runs.limits import Limits
from stopline_gateway.config import defaults
from stopline_gateway.config.relay import RelayConfig, UpstreamConfig, check_upstreams, upstream_names
from stopline_gateway.config.types import (
    Count,
    Duration,
    Host,
    HttpUrl,
    Name,
    OneOrMore,
    Section,
    Variable,
    local_path,
)
from stopline_gateway.errors import StartupError, describe_faults

MEBIBYTE = 1024 * 1024
_TOP_LEVEL_KEYS = {"database", "allowed_hosts", "retention", "drain", "adopt_after"}
_OPENCODE_KEYS = {"model", "password_env", "username"}
_COMMAND_KEYS = {"tap", "env", "pass_env"}


def _zero_or(written: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    """Most durations cannot be zero."""
    return 0 if re.fullmatch(r"0+\s*s?", str(written).strip().lower()) else parse(written)


class AgentConfig(Section):
    opencode: HttpUrl | None = None
    model: str | None = None
    username: str = "opencode"
    password_env: Variable = "OPENCODE_SERVER_PASSWORD"

    command: tuple[str, ...] = ()
    tap: bool = False
    env: dict[Variable, str] = Field(default_factory=dict)
    pass_env: tuple[Variable, ...] = ()

    agent: str | None = None  # OpenCode's own agent, or the agent behind a wrapper script
    directory: str | None = None
    attempts: Count | None = None
    inactivity: Duration | None = None
    deadline: Duration | None = None
    patience: Duration | None = None
    stall: Duration | None = None
    tool_timeout: Duration | None = None
    max_tokens: Count | None = None
    fallback_env: OneOrMore[Annotated[tuple[tuple[str, str], ...], BeforeValidator(values.variables)]] = ()
    fallback_model: OneOrMore[Annotated[str, BeforeValidator(values.plain_name)]] = ()
    fallback: OneOrMore[Name] = ()
    verify: Annotated[tuple[str, ...], BeforeValidator(values.command_words)] = ()
    concurrency: Count | None = None
    directory_concurrency: Count | None = None  # of all the agents that work in its directory
    hold: Duration = 3600

    @property
    def limits(self) -> Limits:
        return Limits(
            **{name: getattr(self, name) for name in Limits._fields if name in AgentConfig.model_fields}
        )

    @property
    def fallback_variables(self) -> set[str]:
        """Their values are secrets, which the agent gets only once it falls back."""
        return {source for pairs in self.fallback_env for _, source in pairs}

    @field_validator("hold", mode="wrap")
    @classmethod
    def _may_be_off(cls, written: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        return _zero_or(written, parse)

    @field_validator("command", mode="before")
    @classmethod
    def _arguments(cls, command: Any) -> Any:
        if not isinstance(command, list) or not command:
            raise ValueError('should be a list of arguments, like ["claude", "-p"]; no shell reads it')
        return command

    @field_validator("directory")
    @classmethod
    def _beside_the_config(cls, directory: str, info: ValidationInfo) -> str:
        if info.data.get("opencode") or not info.context:  # a path on the server's machine
            return directory
        return str(info.context["folder"] / local_path(directory))

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if bool(self.opencode) == bool(self.command):
            raise ValueError("needs either opencode (a server's URL) or command, and not both")
        if misplaced := self.model_fields_set & (_COMMAND_KEYS if self.opencode else _OPENCODE_KEYS):
            kind = "a command" if self.opencode else "an opencode"
            raise ValueError(f"{min(misplaced)} is only for {kind} agent")
        return self


class CallerConfig(Section):
    token_env: Variable | None = None
    token_file: str | None = None  # unlike a variable, a file can change without a restart
    agents: tuple[Name, ...] = ()
    upstreams: tuple[Name, ...] = ()

    @field_validator("token_file")
    @classmethod
    def _beside_the_config(cls, path: str, info: ValidationInfo) -> str:
        return str(info.context["folder"] / local_path(path)) if info.context else path

    @model_validator(mode="after")
    def _one_token(self) -> Self:
        if bool(self.token_env) == bool(self.token_file):
            raise ValueError("needs either token_env or token_file, and not both")
        return self


class LoadLimits(Section):
    """The queue's limits hold for all replicas together, and the others for each."""

    runs: Count = 1000
    queue: int = Field(default=10_000, ge=0, strict=True)
    queue_bytes: Count = 512 * MEBIBYTE
    body_bytes: Count = 16 * MEBIBYTE
    subscribers: Count = 1000
    subscriber_buffer_bytes: Count = 8 * MEBIBYTE


class Config(Section):
    host: str = Field(defaults.HOST, min_length=1)
    port: int = Field(defaults.PORT, ge=0, le=65535)
    database: str = Field(default_factory=defaults.database)
    allowed_hosts: tuple[Host, ...] = ()
    retention: Duration = math.inf
    drain: Duration = 30
    adopt_after: Duration = 5
    limits: LoadLimits = Field(default_factory=LoadLimits)
    agents: dict[Name, AgentConfig] = Field(default_factory=dict)
    callers: dict[Name, CallerConfig] = Field(default_factory=dict)
    upstreams: dict[Name, UpstreamConfig] = Field(default_factory=dict)
    relay: RelayConfig = Field(default_factory=RelayConfig)

    @model_validator(mode="before")
    @classmethod
    def _settings_before_tables(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A line added at the end of a file falls into the file's last table."""
        sections = {name: table.get(name) for name in ("limits", "relay")}
        for group in ("agents", "callers", "upstreams"):
            if isinstance(table.get(group), dict):
                sections |= {f"{group}.{name[:64]}": section for name, section in table[group].items()}
        for name, section in sections.items():
            if isinstance(section, dict) and (strays := _TOP_LEVEL_KEYS & section.keys()):
                raise ValueError(f"{min(strays)} is under [{name}]: move it above the file's first table")
        return table

    @field_validator("drain", mode="wrap")
    @classmethod
    def _may_be_skipped(cls, written: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        return _zero_or(written, parse)

    @field_validator("retention", mode="before")
    @classmethod
    def _beyond_doubt(cls, written: Any) -> Any:
        """Taking 30 for seconds, or 6M for minutes, would delete what its writer meant to keep."""
        if re.fullmatch(r"[0-9.]+\s*M?", str(written).strip()):
            raise ValueError(f"{written!r} is ambiguous: write days as 30d, or minutes as 30min")
        return written

    @model_validator(mode="after")
    def _names_fit_together(self) -> Self:
        check_upstreams(self.upstreams)
        upstreams = upstream_names(self.upstreams)
        for name, agent in self.agents.items():
            _check_names(f"agents.{name}.fallback", agent.fallback, [a for a in self.agents if a != name])
        for name, caller in self.callers.items():
            _check_names(f"callers.{name}.agents", caller.agents, self.agents)
            _check_names(f"callers.{name}.upstreams", caller.upstreams, upstreams)
        return self


def _check_names(key: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: there is no {name!r} (known: {', '.join(known) or 'none'})")


def load_config(path: Path | None, **flags: str | int | None) -> Config:
    """The file's settings, under the flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        return Config.model_validate(table | given, context=path and {"folder": path.absolute().parent})
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StartupError(f"{path} is not UTF-8, as TOML must be: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise StartupError(f"{path} nests its values too deeply") from None
    except ValidationError as error:
        raise StartupError(f"{path or 'the flags'}: {describe_faults(error)}") from None
