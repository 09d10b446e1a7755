"""The overview and the lists that it leads to."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support import opencode_plays as plays
from tests.support.browser import region, visit
from tests.support.gateway import Gateway, bearer, failure
from tests.support.opencode_standin import StandIn
from tests.support.programs import eventually
from tests.support.seeding import seed

pytestmark = pytest.mark.slow

BOT_TOKEN = "bot-6e1d8a3f5c9b2074"
APP_TOKEN = "app-0c4b7e2d9a6f1385"
BAD_KEY = {"name": "APIError", "data": {"statusCode": 401, "message": "invalid x-api-key"}}
BUSY = failure("provider-unavailable", "overloaded", stop=False, retryable=True)


@pytest.fixture(scope="module")
def opencode():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, opencode):
    config = f"""
        [agents.keyed]
        opencode = "{opencode.url}"
        model = "mock/model"
        [agents.echo]
        command = ["cat"]
        [agents.idle]
        command = ["cat"]
        [callers.bot]
        token_env = "BOT_TOKEN"
        agents = ["echo"]
        [callers.app]
        token_env = "APP_TOKEN"
        upstreams = ["anthropic"]
    """
    tokens = {"BOT_TOKEN": BOT_TOKEN, "APP_TOKEN": APP_TOKEN}
    gateway = Gateway(tmp_path_factory.mktemp("overview"), config, env=tokens)
    seed(gateway.database, runs=200, days=2)
    with gateway:
        started = {"agent": "echo", "prompt": "the bot's own", "metadata": {"ticket": "T-7"}}
        gateway.client.post("/v1/runs?wait=true", json=started, headers=bearer(BOT_TOKEN)).raise_for_status()
        yield gateway


def ago(**time):
    return (datetime.now(UTC) - timedelta(**time)).isoformat()


def listed(page):
    """How many runs the list says that it has."""
    expect(page.get_by_role("heading", level=1)).to_have_text("Runs")
    return int(page.locator(".page-head p").inner_text().split()[0].replace(",", ""))


def alarm(page, text):
    return region(page, "Needs attention").get_by_role("listitem", include_hidden=True).filter(has_text=text)


def test_every_number_equals_the_list_that_it_links_to(page, gateway):
    first = {"number": 1, "started_at": ago(hours=30), "failure": BUSY}
    long_run = {
        "created_at": ago(hours=30),
        "started_at": ago(hours=30),
        "ended_at": ago(hours=23, minutes=30),
    }
    usage = {"input_tokens": 4_000_000, "output_tokens": 1_000_000}
    gateway.report(**long_run, attempts=[first, first | {"number": 2, "failure": None}], usage=usage)
    gateway.report(**long_run, failure=failure(), agent="long")
    visit(page, "?window=24h")
    expect(region(page, "Totals")).to_contain_text(re.compile("Jobs finished.*Rescued.*Tokens used5"))
    links = page.locator(
        ".tile:not(:last-child), .figures a, .labels a, .cell-link, .alarm .meta a, .card-head a"
    )
    shown = links.evaluate_all(
        """(links) => links.map((link) => [
            link.getAttribute("href"), parseInt((link.querySelector("strong") ?? link).textContent)
        ])"""
    )
    assert len(shown) > 15
    for address, number in shown:
        visit(page, address.removeprefix("#/"))
        expect(page.locator(".page-head p")).to_have_text(re.compile(f"^{number} runs?$"))
        if number <= 50:
            expect(page.locator("tbody tr")).to_have_count(number)
    assert "long" in [agent["name"] for agent in gateway.get("/v1/summary", window="24h")["agents"]]


def test_a_column_of_the_chart_lists_the_runs_that_it_counts(page, gateway):
    visit(page, "?window=7d")
    page.get_by_role("group", name="Runs by outcome over time").focus()
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    tooltip = page.locator(".tooltip .push")
    expect(tooltip).to_have_count(3)
    counted = sum(map(int, tooltip.all_inner_texts()))
    page.keyboard.press("Enter")
    assert listed(page) == counted > 0


def test_alarms_follow_each_repository_to_the_second_and_pass_over_restarts(page, gateway):
    def report(repository, why=None):
        gateway.report(agent="nightly", origin={"repository": repository}, failure=why)

    for why in (BUSY, None, BUSY, BUSY, BUSY):
        report("acme/api", why)
    report("acme/web")
    for _ in range(3):
        report("acme/cli", failure("interrupted", None, stop=False))
    visit(page, "")
    expect(alarm(page, "nightly")).to_have_text([re.compile("nightly in acme/api.*3 runs failed")])
    report("acme/api")
    expect(alarm(page, "nightly")).to_have_count(0)


def test_a_held_agent_says_why_and_its_failed_runs_are_resumed_together(page, gateway, opencode):
    mended = False

    async def play(session):
        await (plays.answers() if mended else plays.fails(BAD_KEY))(session)

    failed = [gateway.run("keyed", opencode.script(play))["id"] for _ in range(3)]
    waiting = gateway.submit("keyed", opencode.script(play))["id"]
    visit(page, f"runs/{waiting}")
    expect(page.get_by_role("main")).to_contain_text("This run waits for its agent. Held since")
    visit(page, "")
    held = alarm(page, "for agent keyed")
    expect(held).to_contain_text(re.compile(r"3 runs failed.*credentials rejected. Its runs wait until \S"))
    expect(region(page, "Agents").get_by_role("row").filter(has_text="keyed")).to_contain_text("Held")
    held.get_by_role("button", name="Resume failed runs").click()
    held.get_by_role("button", name="Yes, resume them").click()
    expect(page.get_by_role("main")).to_contain_text("Resumed 3 runs.")
    mended = True
    gateway.post("/v1/agents/keyed/pause")
    gateway.post("/v1/agents/keyed/unpause")  # which probes at once
    expect(held).to_have_count(0)
    for run in failed:
        eventually(lambda run=run: gateway.get("/v1/runs", parent=run, state="succeeded")["runs"])


def test_a_paused_agent_says_so_and_can_be_unpaused(page, gateway):
    gateway.post("/v1/agents/idle/pause")
    run = gateway.submit("idle")["id"]
    visit(page, "")
    page.evaluate("document.querySelector('.more-alarms')?.setAttribute('open', '')")
    paused = alarm(page, "Paused agent idle")
    expect(paused).to_contain_text(re.compile("1 run waiting.*until it is unpaused"))
    paused.get_by_role("button", name="Unpause").click()
    expect(paused).to_have_count(0)
    assert gateway.ended(run)["state"] == "succeeded"


def test_the_list_filters_by_time_caller_and_metadata(page, gateway):
    titles = page.locator("tbody a")
    visit(page, "runs")
    page.get_by_label("Caller").select_option("bot")
    expect(titles).to_have_text(["the bot's own"])
    visit(page, "runs")
    page.get_by_label("Metadata").fill("ticket=T-7")
    expect(titles).to_have_text(["the bot's own"])

    visit(page, "runs?q=pull+request")
    page.get_by_label("Time").select_option("1h")
    expect(page.locator(".page-head p")).to_have_text(
        re.compile("^[45] runs")
    )  # one was seeded every 14.4 minutes
    page.get_by_label("Created from").fill(ago(hours=12)[:16])
    page.get_by_label("to", exact=True).fill(ago(hours=6)[:16])
    expect(page.locator(".page-head p")).to_have_text("25 runs")


def test_search_finds_an_answer_and_an_earlier_failure_and_says_what_it_covers(page, gateway):
    first = {"number": 1, "started_at": ago(seconds=9), "failure": BUSY | {"detail": f"{'x ' * 200}Kestrel"}}
    gateway.report(prompt="found", answer="The Heron is mended.", attempts=[first, first | {"number": 2}])
    for text in ("heron", "kestrel"):
        visit(page, f"runs?q={text}")
        expect(page.locator("tbody a")).to_have_text(["found"])
    expect(page.get_by_role("search")).to_contain_text("It leaves out tool calls")


def test_a_caller_sees_only_its_own_runs_and_agents(stranger, gateway):
    gateway.report(agent="secret-agent", failure=failure())
    stranger.goto(f"/?token={BOT_TOKEN}")
    expect(region(stranger, "Totals")).to_contain_text("Jobs finished1of 1 run")
    expect(region(stranger, "Agents").locator("tbody .row-link")).to_have_text(["echo"])
    expect(stranger.get_by_text("Nothing needs attention")).to_be_visible()
    visit(stranger, "runs")
    expect(stranger.locator("tbody a")).to_have_text(["the bot's own"])
    assert stranger.get_by_label("Caller").count() == 0
    expect(stranger.get_by_role("link", name="Start a run")).to_be_visible()
    visit(stranger, "relay")
    expect(region(stranger, "Requests that met a failure")).to_be_visible()

    stranger.goto(f"/?token={APP_TOKEN}")  # it may only relay, and is told nothing of the upstreams' health
    expect(stranger.get_by_text("None of your agents is failing")).to_be_visible()
    assert stranger.get_by_text(re.compile("Start a run|to the config")).count() == 0
