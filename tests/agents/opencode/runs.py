"""Runs of the supervisor on a stand-in server."""

import asyncio

import pytest

from stopline.agents.opencode.server_agent import OpenCodeAgent
from stopline.redaction import Redactor
from stopline.runs.limits import Limits
from stopline.runs.plan import Plan
from stopline.runs.record import Surface
from stopline.runs.recorder import new_record
from stopline.runs.supervisor import Supervisor

events_only = pytest.mark.parametrize("standin", ["events"], indirect=True)
polling_only = pytest.mark.parametrize("standin", ["polling"], indirect=True)

SECRET = "correct-horse-battery-staple"
OVERLOADED = {"name": "APIError", "data": {"statusCode": 529, "message": "Overloaded"}}
NO_CREDIT = {"name": "APIError", "data": {"statusCode": 402, "message": f"No credit on {SECRET}."}}
DOOMED = {"type": "retry", "attempt": 1, "message": "No.", "action": {"reason": "account_rate_limit"}}


class Run:
    def __init__(self, server, prompt, record=None, model="mock/model", plan=None, **limits):
        self.events = []
        redactor = Redactor([SECRET])
        record = record or new_record(Surface.GATEWAY, "test", prompt, redactor)
        agent = OpenCodeAgent(server, model)
        self.supervisor = Supervisor(record, agent, prompt, Limits(**limits), self, redactor, plan or Plan())
        self.task = asyncio.create_task(self.supervisor.run())

    def emit(self, event):
        self.events.append(event)

    async def flush(self):
        pass

    def __await__(self):
        return asyncio.wait_for(self.task, 60).__await__()

    @property
    def live_answer(self):
        return "".join(event.text or "" for event in self.events)

    async def crash(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        return self.supervisor.record


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.005)
