"""The relay's page, after real requests through a real gateway."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.browser import region, visit
from tests.support.gateway import RELAY_TOKEN, TOKEN, Gateway
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

NONE = "\N{EN DASH}"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, simulator):
    config = f"""
        [upstreams.main]
        url = "{simulator.url("usage_limit")}"
        api_key_env = "MAIN_KEY"
        fallback = ["backup"]
        [upstreams.backup]
        url = "{simulator.url("ok")}"
        api_key_env = "BACKUP_KEY"
        [upstreams.down]
        url = "{simulator.url("server")}"
        api_key_env = "MAIN_KEY"
        [upstreams.mending]
        url = "{simulator.url("auth,times=1+stall_first")}"
        api_key_env = "MAIN_KEY"
        fallback = ["backup"]
        [upstreams.open]
        url = "{simulator.url("auth")}"
    """
    keys = {"MAIN_KEY": "dummy-main-key", "BACKUP_KEY": "dummy-backup-key"}
    with Gateway(tmp_path_factory.mktemp("relay"), config, keys) as running:
        yield running


def relay(gateway, upstream, key):
    request = {"model": "big", "max_tokens": 9, "messages": []}
    headers = {"x-api-key": key, "x-stopline-token": RELAY_TOKEN, "Authorization": ""}
    return gateway.client.post(f"/relay/{upstream}/v1/messages", json=request, headers=headers)


@pytest.fixture(scope="module")
def requests(gateway):
    """A fallback serves four, of which only the first tries `main`. Four get an error: three for
    a caller's bad key, and one from `down`."""
    served = [relay(gateway, "main", RELAY_TOKEN).raise_for_status() for _ in range(4)]
    assert {relay(gateway, "open", "dummy-wrong-key").status_code for _ in range(3)} == {401}
    assert relay(gateway, "down", RELAY_TOKEN).status_code == 500
    return [response.headers["x-stopline-request-id"] for response in served]


def cells(page, upstream, part):
    return region(page, f"Upstream {upstream}").get_by_role("row").filter(has_text=part).get_by_role("cell")


def test_each_upstream_key_and_model_says_how_it_stands_and_where_its_requests_went(page, requests):
    visit(page, "relay")
    totals = "Requests8Served directly0By a fallback4Other0Gave up0Cut0Error4"
    expect(region(page, "What callers got")).to_contain_text(totals)
    # State, requests, elsewhere, served, not served, tries, failed tries and tokens.
    for part in ("All", "MAIN_KEY", "big"):
        expect(cells(page, "main", part)).to_have_text(
            [re.compile(part), "Skipped", "4", "100%", "4", NONE, "1", "1", NONE]
        )
    expect(cells(page, "backup", "BACKUP_KEY").nth(1)).to_have_text("In use")


def test_the_overview_blames_a_spent_key_on_its_upstream_but_not_a_callers_own(page, requests):
    visit(page, "")
    alarms = region(page, "Needs attention").get_by_role("listitem")
    expect(alarms).to_have_text([re.compile("Quota spent on upstream main.*resets in 4h 5.*key MAIN_KEY")])
    alarms.get_by_role("link", name="View upstream").click()
    expect(region(page, "Upstream main")).to_contain_text("next probe in")
    expect(region(page, "Requests that met a failure")).to_contain_text("Served by backup")


def test_an_upstream_that_has_only_failed_is_not_idle(page, requests):
    visit(page, "relay")
    expect(cells(page, "down", "MAIN_KEY").nth(1)).to_have_text("In use")
    visit(page, "")
    upstreams = region(page, "Upstreams").get_by_role("row")
    expect(upstreams.filter(has_text="down")).to_contain_text("Degraded")
    expect(upstreams.filter(has_text="open")).not_to_contain_text("Degraded")


def test_each_count_of_requests_that_were_not_served_equals_its_list(page, requests):
    shown = []
    for address in ("?window=7d", "relay"):
        visit(page, address)
        links = page.locator("main a[href*='outcome=']")
        shown += links.evaluate_all("(links) => links.map((a) => [a.hash.slice(2), Number(a.textContent)])")
    assert sorted(number for _, number in shown) == [0, 0, 1, 1, 3, 3, 4]
    listed = region(page, "Requests that met a failure")
    for address, number in shown:
        with page.expect_response("**/v1/relay/requests?*"):
            visit(page, address)
        expect(listed.locator("tbody tr")).to_have_count(number)
        expect(listed).to_contain_text(re.compile(f"{number} requests?$" if number else "None in this time"))
    visit(page, "relay?window=30d")  # which is longer than the list is kept
    expect(page.locator(".figures a")).to_have_count(0)


def test_a_request_id_leads_to_its_story(page, requests, console):
    visit(page, "relay")
    page.get_by_label("Request id").fill(f" {requests[0]} ")
    page.keyboard.press("Enter")
    story = [re.compile("main.*HTTP 429.*provider-quota-exceeded.*Fell back"), re.compile("backup.*HTTP 200")]
    expect(region(page, "Tries").get_by_role("listitem")).to_contain_text(story)
    page.goto("/#/relay/req_0")
    expect(page.get_by_role("main")).to_contain_text("No such request")
    console.forgive("404")


def test_an_upstream_shows_as_probing_while_one_request_tries_it(page, gateway, requests):
    def probing():
        """The fallback answers until a probe is due. That request then hangs."""
        if all(each.done() for each in sent):
            sent.append(callers.submit(relay, gateway, "mending", RELAY_TOKEN))
        return any(row["state"] == "probing" for row in gateway.get("/v1/relay")["upstreams"])

    sent, callers = [], ThreadPoolExecutor(1)
    eventually(probing)
    callers.shutdown(wait=False)  # the probe ends with the gateway
    visit(page, "relay?upstream=mending")
    expect(cells(page, "mending", "MAIN_KEY").nth(1)).to_have_text("Probing")
    expect(region(page, "Upstream mending")).to_contain_text(re.compile("Credentials rejected.*being probed"))


def test_a_crash_loses_no_count_and_leaves_no_upstream_failing(requests, gateway, stranger):
    total = gateway.get("/v1/relay")["requests"]["total"]
    gateway.kill()
    gateway.start()
    stranger.goto(f"/?token={TOKEN}")
    expect(stranger.get_by_text("Nothing needs attention")).to_be_visible()
    expect(region(stranger, "Upstreams").get_by_role("row").filter(has_text="main")).to_contain_text(
        "Idle4100%"
    )
    visit(stranger, "relay")
    expect(region(stranger, "What callers got")).to_contain_text(f"Requests{total}Served")


def test_a_refused_request_counts_for_its_upstream_but_for_no_key(tmp_path, simulator):
    config = f'[upstreams.main]\nurl = "{simulator.url("ok")}"\napi_key_env = "KEY"'
    with Gateway(tmp_path, config, {"KEY": "dummy-main-key"}) as gateway:
        assert (
            gateway.client.post("/relay/main/v1/messages", headers={"Authorization": ""}).status_code == 401
        )
        (main,) = gateway.get("/v1/relay")["upstreams"]
    assert (main["requests"]["refused"], [key["name"] for key in main["keys"]]) == (1, ["KEY"])
