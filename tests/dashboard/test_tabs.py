"""What a browser does around the pages: many tabs, Back, and requests that get no reply."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import region, visit
from tests.support.gateway import Gateway
from tests.support.programs import eventually
from tests.support.seeding import seed

pytestmark = pytest.mark.slow

CONFIG = """
[agents.hangs]
command = ["sh", "-c", "cat; exec sleep 600"]
concurrency = 20
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    gateway = Gateway(tmp_path_factory.mktemp("tabs"), CONFIG)
    seed(gateway.database, runs=160, days=2)
    with gateway:
        yield gateway


@pytest.fixture
def short_pauses(page):
    """The page waits 3.5 s in all before it stops repeating a request."""
    page.evaluate("""() => {
        window.realTimeout = setTimeout;
        window.setTimeout = (work, delay) => realTimeout(work, delay <= 2000 ? delay / 10 : delay);
    }""")
    yield
    page.evaluate("() => { window.setTimeout = window.realTimeout ?? setTimeout }")


def lose_replies(page, pattern, times=None):
    """The gateway gets each request, and the page no reply."""
    page.route(pattern, lambda route: (route.fetch(), route.abort()), times=times)


def test_twenty_tabs_on_a_live_run_share_one_stream_and_all_stay_current(own_page, gateway):
    def streams():
        return float(re.search("^stopline_subscribers (.*)", gateway.client.get("/metrics").text, re.M)[1])

    run, with_one_tab = gateway.submit("hangs", "twenty tabs\n")["id"], streams()
    tabs = [own_page.context.new_page() for _ in range(20)]
    for tab in tabs:
        tab.goto(f"/#/runs/{run}")
    for tab in tabs:
        expect(tab).to_have_title(re.compile("^Running"))
    eventually(lambda: streams() <= with_one_tab)
    own_page.close()  # the tab that opened the stream
    tabs[0].get_by_role("button", name="Cancel run").click()
    for tab in tabs:
        expect(tab).to_have_title(re.compile("^Cancelled"))
    visit(tabs[-1], "runs?q=heard")
    gateway.report(prompt="heard by the last tab")
    expect(tabs[-1].get_by_role("link", name="heard by the last tab")).to_be_visible()


def test_a_browser_without_shared_workers_is_live_too(own_page, gateway):
    own_page.add_init_script("delete window.SharedWorker")
    visit(own_page, "runs?q=no+worker")
    with own_page.expect_response(re.compile("/v1/events")):
        own_page.reload()
    gateway.report(prompt="no worker")
    expect(own_page.get_by_role("link", name="no worker")).to_be_visible()


def test_a_hidden_tab_catches_up_when_it_is_shown(page, gateway):
    set_hidden = """(value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    visit(page, "runs")
    page.evaluate(set_hidden, True)
    gateway.report(prompt="while hidden")
    page.evaluate(set_hidden, False)
    expect(page.get_by_role("link", name="while hidden")).to_be_visible()


def test_two_gateways_on_one_host_keep_their_own_sign_ins(own_page, tmp_path):
    token = "other-2c8e4a6f0b1d9375"
    with Gateway(tmp_path, env={"STOPLINE_TOKEN": token}) as other:
        second = own_page.context.new_page()
        second.goto(f"{other.url}/?token={token}")
        for tab in (own_page, second):
            tab.reload()
            expect(tab.get_by_text("Live", exact=True)).to_be_visible()
        second.get_by_role("button", name="Sign out").click()
        expect(second.get_by_label("Token")).to_be_visible()
    own_page.reload()
    expect(own_page.get_by_text("Live", exact=True)).to_be_visible()


def test_back_returns_to_the_same_row_of_the_same_page(page, gateway):
    visit(page, "runs?q=pull")
    for first in (109, 59):
        page.get_by_role("button", name="Older").click()
        expect(page.locator("tbody a").first).to_contain_text(f"request {first} ")
    row = page.get_by_role("link", name="request 22 ")
    row.scroll_into_view_if_needed()
    top = row.bounding_box()["y"]
    row.click()
    expect(region(page, "Details")).to_be_visible()
    page.go_back()
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=2)
    page.get_by_role("button", name="Newer").click()
    expect(page.locator("tbody a").first).to_contain_text("request 109 ")


def test_back_finds_the_row_though_new_runs_have_pushed_it_down(page, gateway):
    visit(page, "runs")
    row = page.get_by_role("link", name="request 135 ")
    row.scroll_into_view_if_needed()
    top = row.bounding_box()["y"]
    row.click()
    for _ in range(5):
        gateway.report()
    page.go_back()
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


def start(page, prompt):
    page.get_by_label("Prompt", exact=True).fill(prompt)
    page.get_by_role("button", name="Start run").click()


def test_start_finds_out_by_itself_after_a_lost_reply(page, gateway, console):
    lose_replies(page, "**/v1/runs", times=1)
    visit(page, "start")
    start(page, "only once")
    expect(page.get_by_role("heading", level=1)).to_have_text("only once")
    assert len(gateway.get("/v1/runs", q="only once")["runs"]) == 1
    console.forgive("net::ERR_FAILED")


@pytest.mark.usefixtures("short_pauses")
def test_start_claims_nothing_without_a_reply_and_a_repeat_is_safe_even_after_a_reload(
    page, gateway, console
):
    lose_replies(page, "**/v1/runs")
    visit(page, "start")
    start(page, "never twice")
    expect(page.get_by_role("alert")).to_contain_text("It is not known whether the run was started")
    page.unroute("**/v1/runs")
    page.reload()
    start(page, "never twice")
    expect(page.get_by_role("heading", level=1)).to_have_text("never twice")
    assert len(gateway.get("/v1/runs", q="never twice")["runs"]) == 1
    visit(page, "start")
    start(page, "never twice")  # now it is meant
    expect(page.get_by_role("heading", level=1)).to_have_text("never twice")
    assert len(gateway.get("/v1/runs", q="never twice")["runs"]) == 2
    console.forgive("net::ERR_FAILED")


@pytest.mark.usefixtures("short_pauses")
def test_cancel_claims_nothing_without_a_reply_and_then_shows_what_happened(page, gateway, console):
    visit(page, f"runs/{gateway.submit('hangs')['id']}")
    page.route("**/cancel", lambda route: route.fulfill(status=504, body="<h1>Gateway Timeout</h1>"))
    page.get_by_role("button", name="Cancel run").click()
    expect(page.get_by_role("alert")).to_contain_text("It is not known whether the run was cancelled")
    lose_replies(page, "**/cancel")
    page.get_by_role("button", name="Cancel run").click()
    expect(page).to_have_title(re.compile("^Cancelled"))
    expect(page.get_by_role("alert")).to_have_count(0)
    console.forgive("net::ERR_FAILED", "504")
