"""The parts of a running gateway, as its routes see them."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aiohttp import web

from stopline.redaction import Redactor
from stopline.relay.events import Emit
from stopline_gateway.access import Access
from stopline_gateway.agents import ConfiguredAgent
from stopline_gateway.config import Config
from stopline_gateway.journal.journal import Journal
from stopline_gateway.runner import Runner


@dataclass(frozen=True)
class Gateway:
    config: Config
    environment: Mapping[str, str] = field(repr=False)
    access: Access
    redactor: Redactor
    journal: Journal
    agents: Mapping[str, ConfiguredAgent]
    runner: Runner
    draining: asyncio.Event = field(default_factory=asyncio.Event)
    busy: list[Callable[[], int]] = field(default_factory=list)  # counts of the work that a drain waits for
    relay_listeners: list[Emit] = field(default_factory=list)


GATEWAY = web.AppKey("gateway", Gateway)
