"""Plays a payload from a stand-in OpenCode server to the real action and the real gateway."""

import asyncio
import json
import signal
from typing import NamedTuple

from tests.support import opencode_plays as plays
from tests.support.action import Action
from tests.support.programs import eventually

GATEWAY_CONFIG = """
[agents.{name}]
opencode = "{url}"
model = "mock/model"
inactivity = "none"
hold = 0  # one payload's spent quota must not keep the next one in the queue
"""


class Outcome(NamedTuple):
    """What a surface made of a payload."""

    label: str
    kind: str
    evidence: str
    stop: bool
    retryable: bool
    decision: str
    cut_short: bool  # stopline ended the attempt, and did not leave that to the agent

    @classmethod
    def of(cls, record):
        attempt = record["attempts"][0]
        verdict = {field: attempt["failure"][field] for field in cls._fields[:5]}
        return cls(**verdict, decision=attempt["decision"], cut_short=record["ended_by"] == "verdict")

    @classmethod
    def expected(cls, fixture):
        verdict = {field: fixture.verdict[field] for field in cls._fields[:5]}
        decision = "stop" if verdict["stop"] else "retry" if verdict["retryable"] else "give_up"
        return cls(**verdict, decision=decision, cut_short=verdict["stop"])


def as_opencode_error(fixture):
    """An OpenCode error stays as it is. A provider's response is wrapped as OpenCode wraps it."""
    payload = fixture.payload()
    if fixture.is_opencode_error:
        return payload
    body = payload if isinstance(payload, str) else json.dumps(payload)
    data = {"statusCode": fixture.status, "responseHeaders": fixture.headers, "responseBody": body}
    return {"name": "APIError", "data": {key: value for key, value in data.items() if value is not None}}


def play_of(fixture):
    if not fixture.is_retry_status:
        return plays.fails(as_opencode_error(fixture))

    async def play(session):
        # The wait ends with no last word, so that the notice's own verdict stays in the record.
        session.open_step()
        session.set_status(fixture.payload())
        polls = session.polls
        while not session.server.events and session.polls < polls + 2:
            await asyncio.sleep(0.02)
        session.close_step()

    return play


def action(standin, script, *flags, env=None):
    server = ["--opencode", standin.url, "--model", "mock/model", "--inactivity", "none"]
    return Action(*server, "--prompt", script, *flags, env=env)


def first_attempt_in_action(standin, script, env=None):
    """The record, cancelled once its first attempt has been judged."""
    running = action(standin, script, env=env)
    for line in running.process.stderr:
        if line.startswith("stopline: attempt 1 failed"):
            running.process.send_signal(signal.SIGINT)
    return running.finish().record


def first_attempt_in_gateway(gateway, agent, script):
    run = gateway.submit(agent, script)["id"]
    eventually(lambda: any(attempt["ended_at"] for attempt in gateway.record(run)["attempts"]))
    gateway.client.post(f"/v1/runs/{run}/cancel")
    return gateway.ended(run)


def assert_alike(fixture, records):
    outcomes = {way: Outcome.of(record) for way, record in records.items()}
    assert outcomes == dict.fromkeys(records, Outcome.expected(fixture)), fixture.name
