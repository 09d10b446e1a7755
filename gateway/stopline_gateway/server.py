"""A gateway's life: start, serve, drain, stop."""

import asyncio
import contextlib
import os
import resource
import signal
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial

from aiohttp import web

from stopline.version import __version__
from stopline_gateway.access.settings import Settings, settings_from
from stopline_gateway.api.gateway import Gateway
from stopline_gateway.api.reload import follow_reloads, reload
from stopline_gateway.app import create_app
from stopline_gateway.config.file import Config
from stopline_gateway.errors import JournalUnavailableError, StartupError
from stopline_gateway.journal import ownership
from stopline_gateway.journal.database import backend_for, open_database
from stopline_gateway.journal.feed import Feed
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.queries import last_event, unreadable_prompts
from stopline_gateway.logs import fields, json_logs, log, log_event
from stopline_gateway.memory import keep_tidy, tune_garbage_collector
from stopline_gateway.relay.mount import MountedRelay
from stopline_gateway.runs.agents import AgentOpener
from stopline_gateway.runs.dispatcher import Dispatcher
from stopline_gateway.runs.pruning import keep_pruning
from stopline_gateway.runs.runner import Runner

_STOP_SECONDS = 8  # for processes to end, after the drain
_FLUSH_SECONDS = 3
_HANDLER_SECONDS = 1  # aiohttp waits twice this long
_BACKLOG = 4096
_OPEN_FILES = 65536
_IDLE_CONNECTION_SECONDS = 620  # past the ten minutes of the most patient load balancers


async def serve(config: Config, read_config: Callable[[], Config], environment: Mapping[str, str]) -> None:
    if not _on_a_terminal():
        signal.signal(
            signal.SIGHUP, lambda *_: None
        )  # a reload must not end a gateway that is still starting
    settings = settings_from(config, environment)
    _allow_many_open_files()
    with json_logs(settings.redactor):
        async with _assembled(settings, read_config) as (gateway, tasks):
            journal, runner = gateway.journal, gateway.runner
            hurry = _on_signals(gateway, tasks)
            dispatcher = Dispatcher(
                journal,
                runner,
                gateway.draining,
                lambda: gateway.config.adopt_after,
                partial(follow_reloads, gateway),
            )
            await _warn_of_a_new_token(gateway)
            async with _listening(gateway) as url:
                tasks.create_task(dispatcher.keep_watch())
                tasks.create_task(keep_pruning(journal, runner, lambda: gateway.config.retention))
                tasks.create_task(keep_tidy())
                tune_garbage_collector()
                # While a thread reads a large request, the loop waits this long after each system call.
                sys.setswitchinterval(0.001)
                log.info("listening", extra=fields(url=url, version=__version__))
                print(f"stopline-gateway is listening on {url}", flush=True)
                if not environment.get("STOPLINE_TOKEN", "").strip():
                    print(f"Sign in at {url}/?token={settings.admin_token}", flush=True)
                await gateway.draining.wait()
                await _drain(gateway, hurry)
            await _sign_off(journal, dispatcher)
        log.info("stopped")


class _FinishedError(Exception):
    """Ends a task group whose tasks would run for ever."""


@contextlib.asynccontextmanager
async def _assembled(
    settings: Settings, read_config: Callable[[], Config]
) -> AsyncIterator[tuple[Gateway, asyncio.TaskGroup]]:
    config, draining = settings.config, asyncio.Event()
    async with AgentOpener() as opener:
        agents = await opener.open(config, settings.environment)
        with open_database(backend_for(config.database)) as database:
            feed = Feed(await database.read(last_event), config.limits.subscriber_buffer_bytes)
            journal = Journal(database, feed)
            journal.listeners.append(log_event)
            reloads = await database.read(ownership.reloads)
            try:
                async with asyncio.TaskGroup() as tasks:
                    runner = Runner(journal, tasks)
                    runner.apply(settings, agents)
                    relay = MountedRelay(settings, journal, draining, runner.busy)
                    tasks.create_task(journal.serve())
                    try:
                        yield (
                            Gateway(settings, journal, runner, relay, draining, opener, read_config, reloads),
                            tasks,
                        )
                    finally:
                        runner.stop_starting()
                    raise _FinishedError
            except* _FinishedError:
                pass
            except* StartupError as refusals:
                raise refusals.exceptions[0] from None
            finally:
                journal.save_backlog()


async def _warn_of_a_new_token(gateway: Gateway) -> None:
    """A refusal to start would leave no way out for an operator who has lost the old one."""
    with contextlib.suppress(JournalUnavailableError):
        if runs := await gateway.journal.read(partial(unreadable_prompts, sealer=gateway.runner.sealer)):
            log.error(
                "STOPLINE_TOKEN has changed, so unfinished runs whose prompts hold a secret will end as"
                " interrupted. To finish them, start with the earlier token within seven days, and run"
                " `stopline-gateway resume --label interrupted`",
                extra=fields(runs=runs),
            )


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


def _on_signals(gateway: Gateway, tasks: asyncio.TaskGroup) -> asyncio.Event:
    """The first signal starts the drain. The event returned is set by a second, to cut it short."""
    loop, draining, hurry = asyncio.get_running_loop(), gateway.draining, asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: (hurry if draining.is_set() else draining).set())

    async def reload_if_valid() -> None:
        with contextlib.suppress(StartupError):  # the log has the reason
            await reload(gateway)

    if not _on_a_terminal():
        loop.add_signal_handler(
            signal.SIGHUP, lambda: draining.is_set() or tasks.create_task(reload_if_valid())
        )
    elif signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, draining.set)  # a closed terminal sends it, often twice
    return hurry


def _on_a_terminal() -> bool:
    return any(map(os.isatty, (0, 1, 2)))


async def _drain(gateway: Gateway, hurry: asyncio.Event) -> None:
    runner, journal = gateway.runner, gateway.journal
    log.info("draining", extra=fields(runs=runner.busy(), seconds=gateway.config.drain))
    runner.stop_starting()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(gateway.config.drain):
            while (runner.busy() or gateway.relay.busy()) and not hurry.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    await runner.shut_down(_STOP_SECONDS)
    journal.feed.close()


async def _sign_off(journal: Journal, dispatcher: Dispatcher) -> None:
    with contextlib.suppress(TimeoutError):  # what is left is saved for the next gateway
        async with asyncio.timeout(_FLUSH_SECONDS):
            await journal.flush()
            await dispatcher.hand_over()


def _allow_many_open_files() -> None:
    """A relayed stream takes two, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
