"""What the real agents printed under each scenario, and what stopline must make of it.

A name is SCENARIO, recorded on the agent's events, or SCENARIO.FORM. `None` is success. Each line of a
recording is ["stdout" or "stderr", TEXT], and the last is ["exit", CODE], null if the agent hung.
"""

import json
import shlex
from typing import NamedTuple

from tests.support.programs import ROOT

AUTH, QUOTA, MODEL = "provider-auth", "provider-quota-exceeded", "model-not-found"
OVERFLOW, REJECTED = "context-overflow", "provider-rejected-request"
THROTTLED, UNAVAILABLE, TIMED_OUT = "provider-rate-limited", "provider-unavailable", "timed-out"

_COMMON = {
    **dict.fromkeys(("ok", "ok.text", "decoy_api_error", "decoy_quota", "decoy_json", "decoy_json.text")),
    **dict.fromkeys(("rate_limit-x2", "tool+ok")),
    **dict.fromkeys(("quota", "quota.text", "payment", "tool+quota"), QUOTA),
    **dict.fromkeys(("empty", "truncated"), UNAVAILABLE),
    "auth": AUTH,
    "model": MODEL,
    "model.text": MODEL,
    "overflow": OVERFLOW,
    "bad_request": REJECTED,
    "refusal": REJECTED,
    "stall": TIMED_OUT,
}
_REPORTS_RETRIES = {"rate_limit": THROTTLED, "server": UNAVAILABLE, "reset": UNAVAILABLE}
EXPECTED = {
    "claude": {
        **_COMMON,
        **_REPORTS_RETRIES,
        **dict.fromkeys(("ok.object", "auth-x1", "model-x1", "child+ok", "child+quota")),
        **dict.fromkeys(("tool+ok.partial", "truncated-x1.partial")),
        "quota.object": QUOTA,
        "overflow.text": OVERFLOW,
        "inband_mid.partial": UNAVAILABLE,
        "stall.partial": TIMED_OUT,
        "usage_limit": THROTTLED,  # with an API key it drops the wait; only the tap sees that
    },
    "codex": {
        **_COMMON,
        **_REPORTS_RETRIES,
        "auth.text": AUTH,
        "usage_limit": QUOTA,
        "inband_mid": UNAVAILABLE,
    },
    "gemini": {
        **_COMMON,
        **_REPORTS_RETRIES,
        **dict.fromkeys(("ok.object", "truncated-x1")),
        **dict.fromkeys(("truncated.text", "truncated.object"), UNAVAILABLE),
        "quota.object": QUOTA,
        "auth.text": AUTH,
        "usage_limit": QUOTA,
    },
    "opencode": {**_COMMON, "auth.text": AUTH, "truncated-x1": None, "child+quota": None},
}


class Recording(NamedTuple):
    agent: str
    name: str

    def __str__(self):
        return f"{self.agent}-{self.name}"

    @property
    def label(self):
        return EXPECTED[self.agent][self.name]

    @property
    def lines(self):
        return self._rows()[:-1]

    @property
    def code(self):
        return self._rows()[-1][1]

    def text(self, *streams):
        return "".join(text for stream, text in self.lines if stream in streams)

    def script(self, path):
        """Write a program that prints the same, and then exits or hangs as the agent did."""
        prints = [
            f"printf %s {shlex.quote(text)}{' >&2' * (stream == 'stderr')}" for stream, text in self.lines
        ]
        ending = "exec sleep 600" if self.code is None else f"exit {self.code}"
        path.write_text("\n".join(["#!/bin/sh", *prints, ending, ""]))
        path.chmod(0o755)
        return str(path)

    def _rows(self):
        path = ROOT / "tests/recordings" / self.agent / f"{self.name}.jsonl"
        return [json.loads(row) for row in path.read_text().split("\n")[:-1]]


RECORDINGS = [Recording(agent, name) for agent, names in EXPECTED.items() for name in names]
