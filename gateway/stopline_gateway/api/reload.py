"""Reading the config and the key files again, without stopping a run or a stream."""

import asyncio
import contextlib
from dataclasses import dataclass, replace
from functools import partial

from aiohttp import web

from stopline_gateway.access.settings import Settings, settings_from
from stopline_gateway.access.tokens import Permission
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.problems import Problem
from stopline_gateway.api.routing import Route, json_response
from stopline_gateway.errors import JournalUnavailableError, StartupError
from stopline_gateway.journal import ownership
from stopline_gateway.logs import fields, log

_FIXED_AT_START = ("host", "port", "database")


@dataclass(frozen=True)
class Reloaded:
    """The names that the config has now."""

    agents: list[str]
    callers: list[str]
    upstreams: list[str]


async def reload(gateway: Gateway) -> None:
    """Raises `StartupError` if the new settings are bad, and then the old ones stay."""
    async with gateway.reloading:
        try:
            settings = await asyncio.to_thread(_read_settings, gateway)
            agents = await gateway.opener.open(settings.config, settings.environment)
        except StartupError as error:
            gateway.reload_failed = True
            log.error(
                "reload failed: the old config stays",
                extra=fields(reason=gateway.redactor.detail(str(error))),
            )
            raise
        earlier, gateway.settings, gateway.reload_failed = gateway.settings, settings, False
        gateway.runner.apply(settings, agents)
        gateway.relay.apply(settings)
        gateway.journal.feed.buffer_bytes = settings.config.limits.subscriber_buffer_bytes
        for listener in gateway.reload_listeners:
            listener(settings)
        if settings.access.revokes(earlier.access):
            gateway.journal.feed.disconnect_all()  # those who still may will resume
        log.info("reloaded")
    with contextlib.suppress(JournalUnavailableError):
        await gateway.runner.queues.probe_now()


async def follow_reloads(gateway: Gateway, reloads: int) -> None:
    """Reload if another replica was asked to."""
    if reloads > gateway.reloads:
        gateway.reloads = reloads
        with contextlib.suppress(StartupError):
            await reload(gateway)


def _read_settings(gateway: Gateway) -> Settings:
    config, old = gateway.read_config(), gateway.settings
    for key in _FIXED_AT_START:
        if getattr(config, key) != getattr(old.config, key):
            raise StartupError(f"{key} has changed, which takes a restart")
    new = settings_from(config, old.environment)
    if new.admin_token != old.admin_token:
        raise StartupError("the token file has changed, which takes a restart")
    # A key that was replaced is still a secret, and runs that are under way may come across a new one.
    old.redactor.learn(new.redactor)
    return replace(new, redactor=old.redactor)


async def reload_config(gateway: Gateway, request: web.Request) -> web.Response:
    try:
        await asyncio.shield(reload(gateway))
    except StartupError as error:
        raise Problem(422, f"{error}. The old config stays in use") from None
    backend = gateway.journal.database.backend
    if backend.shared:
        gateway.reloads = await gateway.journal.write(partial(ownership.request_reload, backend=backend))
    config = gateway.config
    return json_response(
        Reloaded(list(config.agents), list(config.callers), list(gateway.settings.upstreams))
    )


ROUTES = [
    Route(
        "POST",
        "/v1/reload",
        reload_config,
        Permission.MANAGE,
        "Read the config and the key files again, on every replica",
        responses={200: Reloaded, 422: Problem},
    )
]
