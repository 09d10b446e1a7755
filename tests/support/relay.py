"""The relay of a real gateway, with every upstream on loopback."""

import itertools
import json
from contextlib import ExitStack

import httpx

from stopline.relay.upstream import BUILT_IN
from tests.support.gateway import Gateway
from tests.support.programs import eventually
from tests.support.relay_upstream import ScriptedUpstream, reply, stream

PATHS = {
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
}
REQUEST = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "a private prompt"}]}


def built_ins_at(url):
    """Config that keeps the built-in upstreams away from the real providers."""
    return "".join(f'[upstreams.{name}]\nurl = "{url}"\n' for name in BUILT_IN)


def relay_events(gateway, upstream, kind="relay.failure"):
    """An upstream's journaled events, oldest first."""
    page = gateway.client.get("/v1/relay/events", params={"upstream": upstream, "limit": 500})
    return [event for event in page.raise_for_status().json()["events"][::-1] if event["type"] == kind]


class RelayJudge:
    """A context manager that asks a real gateway's relay for its verdicts on up to `cases` failures."""

    def __init__(self, folder, cases=500):
        self._folder = folder
        self._cases = cases
        self._numbers = itertools.count()

    def __enter__(self):
        with ExitStack() as stack:
            self._upstream = stack.enter_context(ScriptedUpstream())
            url = f"{self._upstream.origin}/main"
            # An upstream for each case, because the journal sums the like failures of one.
            cases = "".join(f'[upstreams.case{number}]\nurl = "{url}"\n' for number in range(self._cases))
            config = "[relay]\nretries = 0\n" + built_ins_at(url) + cases
            self.gateway = stack.enter_context(Gateway(self._folder, config=config))
            self._client = stack.enter_context(
                httpx.Client(base_url=self.gateway.url, trust_env=False, timeout=60)
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def verdict(self, body, status=None, headers=None):
        """The journaled verdict, shaped like the answer of `POST /v1/classify`.

        The body is bytes, text or JSON. With no status it comes as an error frame inside a 200,
        which has no headers of its own. `self.response` is then what the caller got.
        """
        if status is None or status < 400:
            text = (
                body.decode()
                if isinstance(body, bytes)
                else body
                if isinstance(body, str)
                else json.dumps(body)
            )
            lines = b"".join(b"data: %b\n" % line for line in text.encode().splitlines() or [b""])
            response = stream(b"event: error\n%b\n" % lines)
        else:
            response = reply(status, body, headers)
        name, tag = f"case{next(self._numbers)}", self._upstream.script(main=[response])
        self.response = self._client.post(f"/relay/{name}/{tag}{PATHS['chat']}", json=REQUEST)
        assert self._upstream.seen(tag), self.response.text
        [event] = eventually(lambda: relay_events(self.gateway, name))
        assert self.response.headers["x-stopline-label"] == event["failure"]["label"]
        return {field: value for field, value in event["failure"].items() if field != "agent_stated"}
