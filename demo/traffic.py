"""A steady trickle of runs and relay requests, for the dashboard to show."""

import itertools
import time
from contextlib import suppress

import httpx

from demo.stage import SCENES, SLOW_WRITER, UPSTREAMS, Stage
from demo.tour import start_action

_PAUSE_SECONDS = 2
_PROMPTS = (
    "Review the open pull request",
    "Fix the failing test",
    "Draft the release notes",
    "Triage new bugs",
    "Update the changelog",
)


def keep_busy(stage: Stage, seconds: float) -> None:
    """Every other run succeeds slowly, so that there is nearly always one to watch."""
    end = time.monotonic() + seconds
    scenes = itertools.cycle([scene for faulty in reversed(SCENES) for scene in (SLOW_WRITER, faulty)])
    turns = zip(scenes, itertools.cycle(_PROMPTS), itertools.cycle(UPSTREAMS))
    for number, (scene, prompt, upstream) in enumerate(turns, start=1):
        if time.monotonic() >= end:
            return
        if number % 3 == 0 and scene is not SLOW_WRITER:
            start_action(stage, scene, prompt).finish()
        else:
            stage.gateway.submit(scene.agent, prompt)
        _relay(stage, upstream, prompt)
        time.sleep(_PAUSE_SECONDS)


def _relay(stage: Stage, upstream: str, prompt: str) -> None:
    request = {"model": "demo", "stream": True, "messages": [{"role": "user", "content": prompt}]}
    with suppress(httpx.RemoteProtocolError, httpx.ReadError):  # the relay aborts a stream that was cut
        stage.gateway.client.post(f"/relay/{upstream}/v1/chat/completions", json=request)
