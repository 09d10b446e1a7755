"""`python -m docs.screenshot` writes docs/dashboard.png, from a real gateway and the real OpenCode.

Only the provider is simulated. So that the chart has a day to show, the records of a first few real runs
are copied back over the last 24 hours. The alarms come from runs and relay requests made just now.
"""

import math
import random
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from stopline.runs.events import EventType, RunEvent
from stopline.runs.record import Origin, Surface
from stopline_gateway.contract import RECORD, to_json
from stopline_gateway.journal.appending import append
from stopline_gateway.journal.capacity import Replica
from stopline_gateway.journal.database import backend_for, open_database
from stopline_gateway.journal.entries import Opening, run_entry
from tests.support.browser import chromium, settle, tab
from tests.support.gateway import TOKEN, Gateway
from tests.support.jobs import write_tool
from tests.support.opencode_real import PASSWORD, OpenCode
from tests.support.simulator import Simulator

PICTURE = Path(__file__).with_name("dashboard.png")
KEYS = {"OPENCODE_SERVER_PASSWORD": PASSWORD, "DUMMY_KEY": "not-a-real-key"}

HISTORY = {  # each with its scenario and its weight
    "finished": ("job-4", 890),
    "rescued": ("job-4+auth,at=3,times=1", 55),
    "cut": ("truncated", 8),
    "silent": ("stall", 6),
    "overflow": ("overflow", 5),
    "rejected": ("bad_request", 3),
}
PROVIDERS = {"anthropic": "usage_limit", "bedrock": "ok", "vertex": "pings"}  # with their scenarios
AGENTS = {"review": "anthropic", "triage": "bedrock", "fix": "vertex"}
UPSTREAMS = {"main": "usage_limit", "backup": "ok"}
CI_AGENT = "opencode"


def agent_tables(opencode, providers, limits=""):
    return "".join(
        f'[agents.{name}]\nopencode = "{opencode.url}"\nmodel = "{provider}/model"\n{limits}\n'
        for name, provider in providers.items()
    )


def sample_records(folder, opencode):
    names = {name: name for name in HISTORY}
    with Gateway(folder, agent_tables(opencode, names, 'inactivity = "20s"'), KEYS) as gateway:
        return [RECORD.validate_json(to_json(gateway.run(name, "Review the pull request"))) for name in names]


def past_day(samples):
    """Copies of the samples: most by day, with an hour of many rescues and a healthy last half hour."""
    chance, now = random.Random(1), datetime.now(UTC)
    for minute in range(24 * 60, 0, -1):
        weights = [weight for _, weight in HISTORY.values()]
        weights[1] *= 12 if 9 * 60 < minute < 10.5 * 60 else 1
        for number in range(round(chance.uniform(0, 3 + 2 * math.cos((minute - 240) / 229)))):
            sample = chance.choices(samples, weights)[0] if minute > 30 else samples[0]
            shift = now - timedelta(minutes=minute) - sample.ended_at
            agent = chance.choice([*AGENTS, CI_AGENT])
            yield replace(
                sample,
                id=f"run_{minute}_{number}",
                agent=agent,
                surface=Surface.ACTION if agent == CI_AGENT else Surface.GATEWAY,
                origin=Origin("acme/api") if agent == CI_AGENT else None,
                **{name: getattr(sample, name) + shift for name in ("created_at", "started_at", "ended_at")},
            )


def journal(url, records):
    events = [RunEvent(type=EventType.RUN_ENDED, run=it.id, at=it.ended_at, record=it) for it in records]
    entries = [run_entry(event, Opening()) for event in events]
    with open_database(backend_for(url)) as database:
        database.write_now(lambda connection, last: append(connection, last, entries, Replica()))


def make_traffic(gateway):
    for number in range(4120, 4123):
        gateway.run("review", f"Review pull request {number}")
    for number in range(4123, 4132):  # these are held
        gateway.submit("review", f"Review pull request {number}")
    gateway.run("triage", "Label the new issues")
    for prompt in ("Fix the flaky checkout test", "Update the lock file"):
        gateway.submit("fix", prompt)
    request = {"model": "large", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
    gateway.client.post("/relay/main/v1/messages", json=request).raise_for_status()


def photograph(gateway):
    size = {"viewport": {"width": 1320, "height": 900}, "device_scale_factor": 2}
    with chromium() as browser, tab(browser, gateway.url, **size) as page:
        page.goto(f"/?token={TOKEN}")
        settle(page)
        page.get_by_text("Live", exact=True).wait_for()
        agents = page.get_by_role("region", name="Agents").bounding_box()
        page.set_viewport_size({"width": 1320, "height": round(agents["y"] + agents["height"] + 15)})
        page.screenshot(path=PICTURE)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Simulator() as simulator:
        folder = Path(scratch)
        scenarios = {name: scenario for name, (scenario, _) in HISTORY.items()} | PROVIDERS
        providers = {name: ("anthropic", simulator.url(scenario)) for name, scenario in scenarios.items()}
        with OpenCode(folder / "opencode", providers) as opencode:
            write_tool(opencode.directory)
            config = agent_tables(opencode, AGENTS)
            for name, scenario in UPSTREAMS.items():
                config += (
                    f'[upstreams.{name}]\nurl = "{simulator.url(scenario)}"\napi_key_env = "DUMMY_KEY"\n'
                )
                config += 'fallback = ["backup"]\n' if name == "main" else ""
            gateway = Gateway(folder / "gateway", config, KEYS)
            journal(gateway.database, past_day(sample_records(folder / "samples", opencode)))
            with gateway:
                make_traffic(gateway)
                photograph(gateway)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
