"""The parts of a running gateway, as its routes see them."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from stopline.redaction import Redactor
from stopline_gateway.access.settings import Settings
from stopline_gateway.access.tokens import Access
from stopline_gateway.config.file import Config
from stopline_gateway.journal.journal import Journal
from stopline_gateway.relay.mount import MountedRelay
from stopline_gateway.runs.agents import ConfiguredAgent
from stopline_gateway.runs.runner import Runner


@dataclass
class Gateway:
    settings: Settings
    journal: Journal
    agents: Mapping[str, ConfiguredAgent]
    runner: Runner
    relay: MountedRelay
    draining: asyncio.Event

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
