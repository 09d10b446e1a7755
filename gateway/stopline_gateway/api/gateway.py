"""The parts of a running gateway, as its routes see them."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aiohttp import web

from stopline.redaction import Redactor
from stopline_gateway.access.settings import Settings
from stopline_gateway.access.tokens import Access
from stopline_gateway.config.file import Config
from stopline_gateway.journal.journal import Journal
from stopline_gateway.relay.mount import MountedRelay
from stopline_gateway.runs.agents import AgentOpener, ConfiguredAgent
from stopline_gateway.runs.runner import Runner


@dataclass
class Gateway:
    settings: Settings
    journal: Journal
    runner: Runner
    relay: MountedRelay
    draining: asyncio.Event
    opener: AgentOpener
    read_config: Callable[[], Config]
    reloads: int  # the journal's count, when this replica last followed it
    reload_listeners: list[Callable[[Settings], None]] = field(default_factory=list)
    reload_failed: bool = False
    reloading: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def agents(self) -> Mapping[str, ConfiguredAgent]:
        return self.runner.agents

    @property
    def config(self) -> Config:
        return self.settings.config

    @property
    def access(self) -> Access:
        return self.settings.access

    @property
    def redactor(self) -> Redactor:
        return self.settings.redactor


GATEWAY = web.AppKey("gateway", Gateway)
