"""A gateway's life: start, serve, drain, stop."""

import asyncio
import contextlib
import math
import os
import resource
import signal
from collections.abc import AsyncIterator, Mapping

from aiohttp import web

from stopline.version import __version__
from stopline_gateway.access.settings import Settings, settings_from
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.app import create_app
from stopline_gateway.config.file import Config
from stopline_gateway.errors import StartupError
from stopline_gateway.journal.database import backend_for, open_database
from stopline_gateway.journal.feed import Feed
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.queries import last_event
from stopline_gateway.journal.retention import keep_pruning
from stopline_gateway.journal.sealing import Sealer
from stopline_gateway.logs import fields, json_logs, log, log_event
from stopline_gateway.memory import calm_the_collector, keep_tidy
from stopline_gateway.relay.mount import MountedRelay
from stopline_gateway.runs.adoption import Adoption
from stopline_gateway.runs.agents import open_agents
from stopline_gateway.runs.runner import Runner

_STOP_SECONDS = 8  # for processes to end, after the drain
_FLUSH_SECONDS = 3
_HANDLER_SECONDS = 1  # aiohttp waits twice this long
_BACKLOG = 4096
_OPEN_FILES = 65536
_IDLE_CONNECTION_SECONDS = 620  # past the ten minutes of the most patient load balancers


async def serve(config: Config, environment: Mapping[str, str]) -> None:
    settings = settings_from(config, environment)
    _allow_many_open_files()
    with json_logs(settings.redactor):
        async with _assembled(settings) as (gateway, tasks):
            hurry = _on_signals(gateway.draining)
            adoption = Adoption(gateway.journal, gateway.runner, config.adopt_after, gateway.draining)
            async with _listening(gateway) as url:
                tasks.create_task(adoption.keep_watch())
                tasks.create_task(keep_tidy())
                calm_the_collector()
                log.info("listening", extra=fields(url=url, version=__version__))
                print(f"stopline-gateway is listening on {url}", flush=True)
                if not environment.get("STOPLINE_TOKEN", "").strip():
                    print(f"Sign in at {url}/?token={settings.admin_token}", flush=True)
                await gateway.draining.wait()
                await _drain(gateway, adoption, hurry)
            await _sign_off(gateway.journal, adoption)
        log.info("stopped")


class _FinishedError(Exception):
    """Ends a task group whose tasks would run for ever."""


@contextlib.asynccontextmanager
async def _assembled(settings: Settings) -> AsyncIterator[tuple[Gateway, asyncio.TaskGroup]]:
    config, redactor, draining = settings.config, settings.redactor, asyncio.Event()
    async with open_agents(config, settings.environment) as agents:
        with open_database(backend_for(config.database)) as database:
            feed = Feed(await database.read(last_event), config.limits.subscriber_buffer_bytes)
            journal = Journal(database, feed)
            journal.listeners.append(log_event)
            sealer = Sealer(settings.admin_token, redactor)
            try:
                async with asyncio.TaskGroup() as tasks:
                    runner = Runner(agents, config.limits, journal, redactor, sealer, tasks)
                    relay = MountedRelay(settings, journal, draining, runner.busy)
                    tasks.create_task(journal.serve())
                    if math.isfinite(config.retention):
                        tasks.create_task(keep_pruning(database, config.retention))
                    try:
                        yield Gateway(settings, journal, agents, runner, relay, draining), tasks
                    finally:
                        runner.stop_starting()
                    raise _FinishedError
            except* _FinishedError:
                pass
            except* StartupError as refusals:
                raise refusals.exceptions[0] from None


@contextlib.asynccontextmanager
async def _listening(gateway: Gateway) -> AsyncIterator[str]:
    host, port = gateway.config.host, gateway.config.port
    server = web.AppRunner(
        create_app(gateway),
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        keepalive_timeout=_IDLE_CONNECTION_SECONDS,
        shutdown_timeout=_HANDLER_SECONDS,
    )
    await server.setup()
    try:
        try:
            await web.TCPSite(server, host, port, backlog=_BACKLOG).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            reason = os.strerror(number) if number > 0 else "no such address"
            raise StartupError(f"cannot listen on {host} port {port}: {reason}") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.addresses[0][1]}"
    finally:
        await server.cleanup()


def _on_signals(draining: asyncio.Event) -> asyncio.Event:
    """The first signal starts the drain. The event returned is set by a second, to cut it short."""
    hurry = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: (hurry if draining.is_set() else draining).set()
        )
    # A closed terminal sends this, often twice. Dying of it would leave the commands running unwatched.
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, draining.set)
    return hurry


async def _drain(gateway: Gateway, adoption: Adoption, hurry: asyncio.Event) -> None:
    runner, journal = gateway.runner, gateway.journal
    log.info("draining", extra=fields(runs=runner.busy(), seconds=gateway.config.drain))
    runner.stop_starting()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(gateway.config.drain):
            if journal.database.backend.shared:
                runner.let_go_of_queued()
                await adoption.hand_over()
            while (runner.busy() or gateway.relay.busy()) and not hurry.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    await runner.shut_down(_STOP_SECONDS)
    journal.feed.close()


async def _sign_off(journal: Journal, adoption: Adoption) -> None:
    try:
        async with asyncio.timeout(_FLUSH_SECONDS):
            await journal.flush()
            await adoption.hand_over()
    except TimeoutError:
        log.error("stopping with events unwritten: their runs are adopted as the journal last saw them")


def _allow_many_open_files() -> None:
    """A relayed stream takes two, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
