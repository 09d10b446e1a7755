"""Each view and state in real Chromium, against a real gateway whose agent is scripted."""

import re

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import opencode_plays as plays
from tests.support.browser import DESKTOP, PHONE, region, sign_in, visit
from tests.support.gateway import READ_TOKEN, RELAY_TOKEN, REPORT_TOKEN, TOKEN, Gateway, bearer, failure
from tests.support.opencode_standin import StandIn
from tests.support.seeding import seed

pytestmark = pytest.mark.slow

MARKUP = "<img id=injected src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture(scope="module")
def opencode():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, opencode, simulator):
    config = f"""
        [agents.review]
        opencode = "{opencode.url}"
        model = "mock/model"
        [upstreams.main]
        url = "{simulator.url("usage_limit")}"
        fallback = ["backup"]
        [upstreams.backup]
        url = "{simulator.url("ok")}"
        api_key_env = "BACKUP_KEY"
    """
    gateway = Gateway(tmp_path_factory.mktemp("dashboard"), config, env={"BACKUP_KEY": "dummy-backup-key"})
    seed(gateway.database, runs=120, days=2)
    with gateway:
        request = {"model": "m", "max_tokens": 9, "messages": []}
        headers = {"x-api-key": "dummy", "x-stopline-token": RELAY_TOKEN}
        url = f"{gateway.url}/relay/main/v1/messages"
        httpx.post(url, json=request, headers=headers, trust_env=False, timeout=60).raise_for_status()
        yield gateway


@pytest.fixture(scope="module")
def awkward(gateway):
    """A CI run with markup, and a word too long for any line, in every text."""
    text = f"{MARKUP} {'x' * 300}"
    why = failure(f"constructor{MARKUP}", MARKUP, detail=text, agent_stated=f"{text}!")
    run = gateway.report(agent="claude")
    return gateway.report(
        agent=MARKUP,
        prompt=text,
        answer=text,
        failure=why,
        advice=text,
        attempts=[run["attempts"][0] | {"failure": why, "stderr": text, "decision": "stop", "session": text}],
        tool_calls=[
            {
                "number": 1,
                "name": text,
                "input": text,
                "state": "failed",
                "attempt": 1,
                "started_at": run["ended_at"],
            }
        ],
        metadata={"note": text[:200]},
        descendants=[{"id": "child", "title": text, "state": "unknown", "failure": why}],
        origin={"repository": text, "job_url": "javascript:alert(3)"},
    )["id"]


def serious_faults(page):
    violations = Axe().run(page).response["violations"]
    serious = [fault for fault in violations if fault["impact"] in ("serious", "critical")]
    return [(fault["id"], node["html"][:200]) for fault in serious for node in fault["nodes"]]


@pytest.mark.parametrize(("theme", "viewport"), [("light", DESKTOP), ("dark", PHONE)])
def test_every_view_is_accessible_and_fits_the_screen(stranger, gateway, awkward, theme, viewport):
    stranger.emulate_media(color_scheme=theme)
    stranger.set_viewport_size(viewport)
    page = sign_in(stranger, TOKEN)
    request = gateway.get("/v1/relay/requests")["requests"][0]["id"]
    runs = f"runs?state=failed&since=2020-01-01T00:00:00Z&parent={'x' * 64}", "runs", f"runs/{awkward}"
    for address in ("", *runs, "relay?caller=", f"relay/{request}", "start", "classify"):
        visit(page, address)
        assert serious_faults(page) == [], address
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").wait_for()
    assert serious_faults(page) == []


def test_markup_stays_text_wherever_a_reported_run_shows(page, awkward):
    for address in ("", "runs", f"runs/{awkward}"):
        visit(page, address)
        expect(page.get_by_role("main")).to_contain_text(f"constructor{MARKUP}")  # an unknown label, as it is
        assert page.locator("#injected, main script, [href^='javascript']").count() == 0
    for name in ("Why it ended", "Answer", "Timeline", "Descendants", "Prompt", "Details"):
        expect(region(page, name)).to_contain_text(MARKUP)
    expect(region(page, "Why it ended")).to_contain_text(f"(agent stated: {MARKUP}")


def test_markup_stays_text_in_a_live_answer_and_a_providers_message(page, gateway, opencode):
    async def speaks(session):
        session.open_step()
        session.say(MARKUP)

    notice = {"type": "retry", "attempt": 1, "message": f"Overloaded {MARKUP}"}
    run = gateway.submit("review", opencode.script(plays.in_turn(speaks, plays.retries(notice))))
    visit(page, f"runs/{run['id']}")
    for name in ("Latest verdict", "Timeline"):
        expect(region(page, name)).to_contain_text(MARKUP)
    assert page.locator("#injected").count() == 0
    gateway.client.post(f"/v1/runs/{run['id']}/cancel")


def test_the_policy_refuses_markup_even_from_our_own_script(page, console):
    assert page.evaluate(
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    )
    console[:] = [line for line in console if "TrustedHTML" not in line]


def test_the_list_pages_and_keeps_its_filters_in_the_url(page):
    titles = page.locator("tbody a")
    visit(page, "runs")
    page.get_by_label("Search").fill("pull request")
    expect(page).to_have_url(re.compile(r"q=pull\+request"))
    expect(titles.first).to_contain_text("request 119 ")
    for button, first in (("Older", 69), ("Older", 19), ("Newer", 69)):
        page.get_by_role("button", name=button).click()
        expect(titles.first).to_contain_text(f"request {first} ")
    page.reload()
    expect(titles.first).to_contain_text("request 69 ")
    expect(page.get_by_label("Search")).to_have_value("pull request")
    page.get_by_label("State").select_option("queued")
    expect(page.get_by_text("No runs match")).to_be_visible()
    assert "cursor" not in page.url
    page.go_back()
    expect(page.get_by_label("State")).to_have_value("")


def test_the_list_is_live_and_takes_no_focus_away(page, gateway):
    gateway.report(prompt="nightly one")
    visit(page, "runs?q=nightly")
    link = page.get_by_role("link", name="nightly one")
    link.focus()
    gateway.report(prompt="nightly two")
    expect(page.locator("tbody a")).to_have_text(["nightly two", "nightly one"])
    expect(link).to_be_focused()


def test_signing_in_names_a_bad_token_and_then_opens_the_page_that_was_asked_for(stranger, awkward, console):
    stranger.goto(f"/?token=wrong#/runs/{awkward}")
    expect(stranger.get_by_role("alert")).to_contain_text("link is not valid")
    for token, refusal in ((REPORT_TOKEN, "may not open"), ("wrong", "not valid"), ("naïve☃", "not valid")):
        stranger.get_by_label("Token").fill(token)
        stranger.keyboard.press("Enter")
        expect(stranger.get_by_role("alert")).to_contain_text(refusal)
    stranger.get_by_label("Token").fill(f" {TOKEN} ")
    stranger.keyboard.press("Enter")
    expect(region(stranger, "Why it ended")).to_be_visible()
    assert TOKEN not in stranger.evaluate("document.cookie + JSON.stringify([localStorage, sessionStorage])")

    stranger.context.clear_cookies()
    stranger.goto("/#/relay")
    expect(stranger.get_by_role("alert")).to_contain_text("no longer accepts")
    console.forgive("401", "403")


def test_a_read_only_token_is_offered_nothing_that_it_cannot_do(stranger, gateway, opencode):
    run = gateway.submit("review", opencode.script(plays.waits()))["id"]
    stranger.goto(f"/?token={READ_TOKEN}#/runs/{run}")
    expect(stranger).to_have_title(re.compile("^Running"))
    expect(stranger.get_by_text("Read-only")).to_be_visible()
    assert stranger.get_by_text(re.compile("Cancel run|Start a run")).count() == 0
    gateway.client.post(f"/v1/runs/{run}/cancel")


def test_a_failed_load_says_why_and_never_shows_the_last_filters_runs(page, console):
    visit(page, "runs")
    problem = {"detail": "the journal is unavailable"}
    page.route("**/v1/runs?*", lambda route: route.fulfill(status=503, json=problem))
    page.get_by_label("State").select_option("failed")
    expect(page.get_by_role("alert")).to_contain_text("The journal is unavailable.")
    assert page.locator("tbody tr").count() == 0
    page.unroute("**/v1/runs?*")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("tbody tr").first).to_be_visible()
    page.goto("/#/runs/no_such_run")
    expect(page.get_by_role("main")).to_contain_text("No such run")
    console.forgive("503", "404")


def test_another_major_contract_is_announced_even_where_its_data_does_not_fit(own_page, console):
    session = {"contract": "2.0.0", "version": "9.0.0", "role": "admin"}
    own_page.route("**/v1/session", lambda route: route.fulfill(json=session))
    own_page.route("**/v1/summary*", lambda route: route.fulfill(json={"shape": "new"}))
    own_page.goto("/#/")
    own_page.reload()
    expect(own_page.get_by_role("main")).to_contain_text("could not be shown")
    expect(own_page.get_by_role("alert")).to_contain_text("speaks contract 2.0.0")
    console[:] = [line for line in console if not line.startswith("uncaught")]


def test_a_chosen_theme_overrules_the_systems_and_outlasts_a_reload(own_page):
    def background():
        return own_page.evaluate("getComputedStyle(document.documentElement).backgroundColor")

    light = background()
    own_page.emulate_media(color_scheme="dark")
    assert background() != light
    own_page.get_by_role("button", name="Switch to light").click()
    own_page.reload()
    assert background() == light


def test_the_files_need_no_token_and_are_served_under_the_policy(gateway):
    with httpx.Client(base_url=gateway.url, trust_env=False, timeout=60) as anyone:
        assert "default-src 'none'" in anyone.get("/").headers["Content-Security-Policy"]
        script = anyone.get("/static/js/main.js")
        assert anyone.get(script.url, headers={"If-None-Match": script.headers["ETag"]}).status_code == 304
        assert anyone.get("/static/%2e%2e/__init__.py").status_code == 404
        assert anyone.get("/v1/summary").status_code == 401
        assert anyone.get("/v1/summary?window=2h", headers=bearer(READ_TOKEN)).status_code == 422
