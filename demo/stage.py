"""The programs that the demo runs, started the way the tests start them."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.gateway import Gateway, bearer
from tests.support.jobs import write_tool
from tests.support.opencode_real import PASSWORD, OpenCode
from tests.support.simulator import Simulator


class Scene(NamedTuple):
    """One behaviour of the provider, and the gateway's agent that meets it."""

    agent: str
    scenario: str
    story: str
    expected: str  # the label, or "succeeded"
    inactivity: str = "1m"


STEPS = 4
RESCUED = Scene("rescued", f"job-{STEPS}+auth,at=3,times=1", "rejects the key once, in mid-job", "succeeded")
HELD = Scene("spent-plan", "usage_limit", "says the plan resets in 5 hours", "provider-quota-exceeded")
SCENES = (
    Scene("healthy", "ok", "answers", "succeeded"),
    Scene("decoy", "decoy_quota", 'answers "Usage limit reached…"', "succeeded"),
    Scene("overloaded-once", "overloaded-x1", "is overloaded once", "succeeded"),
    RESCUED,
    Scene("bad-key", "auth", "rejects the key", "provider-auth"),
    HELD,
    Scene("cut-streams", "truncated", "cuts every stream short", "provider-unavailable"),
    Scene("silent", "stall", "goes silent (inactivity limit: 4s)", "timed-out", inactivity="4s"),
)
SLOW_WRITER = Scene("slow-writer", "tokens-150-80", "answers word by word", "succeeded")

# The relay's upstreams and their scenarios. `flaky` falls back to `steady`.
UPSTREAMS = {"steady": "tokens-20-20", "flaky": "overloaded", "cutting": "truncated", "spent": "quota"}

SURFACES = ("action", "gateway")
TOKEN = secrets.token_hex(16)


class Stage(NamedTuple):
    opencode: OpenCode
    gateway: Gateway


def model(scene: Scene, surface: str) -> str:
    """Each surface has a provider of its own, so that both meet a fault that happens once."""
    return f"{scene.agent}-{surface}/model"


@contextmanager
def open_stage() -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stopline-demo-")))
        stack.callback(_end_leftovers)
        simulator = stack.enter_context(Simulator())
        providers = {
            model(scene, surface).partition("/")[0]: ("anthropic", simulator.url(scene.scenario))
            for scene in (*SCENES, SLOW_WRITER)
            for surface in SURFACES
        }
        opencode = stack.enter_context(OpenCode(folder / "opencode", providers))
        write_tool(opencode.directory)
        keys = {
            "OPENCODE_SERVER_PASSWORD": PASSWORD,
            "DEMO_API_KEY": "not-a-real-key",
            "STOPLINE_TOKEN": TOKEN,
            # The tests' other tokens are public.
            **dict.fromkeys(("STOPLINE_READ_TOKEN", "STOPLINE_REPORT_TOKEN", "STOPLINE_RELAY_TOKEN")),
        }
        gateway = stack.enter_context(
            Gateway(folder / "gateway", config=_config(opencode, simulator), env=keys)
        )
        gateway.client.headers.update(bearer(TOKEN))
        yield Stage(opencode, gateway)


def _config(opencode: OpenCode, simulator: Simulator) -> str:
    lines = ['drain = "1s"']
    for scene in (*SCENES, SLOW_WRITER):
        lines += [
            f"[agents.{scene.agent}]",
            f'opencode = "{opencode.url}"',
            f'model = "{model(scene, "gateway")}"',
            f'inactivity = "{scene.inactivity}"',
        ]
    for name, scenario in UPSTREAMS.items():
        lines += [f"[upstreams.{name}]", f'url = "{simulator.url(scenario)}"', 'api_key_env = "DEMO_API_KEY"']
        if name == "flaky":
            lines.append('fallback = ["steady"]')
    return "\n".join(lines)


def _end_leftovers() -> None:
    """An interrupt can come between a program's start and the block that would stop it."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=5)
