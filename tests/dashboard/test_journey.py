"""An operator's whole visit: real Chromium, a real gateway and the real OpenCode, on the simulator."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.gateway import TOKEN, Gateway
from tests.support.opencode_real import PASSWORD, OpenCode

pytestmark = pytest.mark.slow

SCENARIOS = {"spent": "usage_limit", "stuck": "stall"}


@pytest.fixture
def gateway(tmp_path, simulator):
    providers = {name: ("anthropic", simulator.url(scenario)) for name, scenario in SCENARIOS.items()}
    with OpenCode(tmp_path / "opencode", providers) as opencode:
        agents = (
            f'[agents.{name}]\nopencode = "{opencode.url}"\nmodel = "{name}/model"' for name in SCENARIOS
        )
        with Gateway(tmp_path, "\n".join(agents), env={"OPENCODE_SERVER_PASSWORD": PASSWORD}) as running:
            yield running


def start(page, agent, prompt):
    page.get_by_role("link", name="Start a run").click()
    expect(page.get_by_role("button", name="Start run")).to_be_visible()  # other views label an agent too
    page.get_by_label("Agent").select_option(agent)
    page.get_by_label("Prompt", exact=True).fill(prompt)
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(prompt)
    return page.url.rpartition("/")[2]


def test_an_operator_signs_in_watches_a_failure_filters_outlasts_a_restart_and_cancels(
    stranger, gateway, console
):
    page = stranger
    views = page.get_by_role("navigation", name="Views")
    why = page.get_by_role("region", name="Why it ended")
    answer = page.locator(".agent-text")
    rows = page.locator("tbody tr")

    page.goto("/")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()

    failed = start(page, "spent", "Review the parser")
    expect(why).to_contain_text("provider-quota-exceeded")
    record = gateway.record(failed)
    for text in (
        record["failure"]["detail"],
        record["failure"]["evidence"],
        record["advice"].replace("`", ""),
    ):
        expect(why).to_contain_text(text)
    expect(page.get_by_role("region", name="Timeline")).to_contain_text(re.compile(r"Decision:\s*Stop"))

    views.get_by_role("link", name="Overview").click()
    alarms = page.get_by_role("region", name="Needs attention")
    expect(alarms).to_contain_text("Quota spent for agent spent")
    expect(alarms).to_contain_text(re.compile(r"since .*\d\d:\d\d.*resets in [45]h.*1 run failed"))

    start(page, "stuck", "Mend the build")
    expect(answer).to_have_text("The answer")
    views.get_by_role("link", name="Runs").click()
    expect(rows).to_have_count(2)
    page.get_by_label("Label").select_option("provider-quota-exceeded")
    expect(rows).to_have_text([re.compile("Review the parser")])
    page.get_by_role("link", name="Clear filters").click()
    page.get_by_label("Search").fill("the BUILD")
    expect(rows).to_have_text([re.compile("Mend the build")])
    page.get_by_role("link", name="Mend the build").click()
    expect(answer).to_have_text("The answer")
    assert console == []

    gateway.kill()
    expect(page.get_by_role("alert")).to_contain_text("the gateway is out of reach")
    with page.expect_response(lambda got: re.search(r"/runs/.*/events.*after=", got.url) and got.ok):
        gateway.start()
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    console.forgive("net::ERR_")

    page.get_by_role("button", name="Cancel run").click()
    expect(why.get_by_role("heading", level=2)).to_have_text("Cancelled")
    expect(answer).to_have_text("The answer")  # no piece was lost or shown twice
