"""Debian's Chromium under Playwright, kept off the network."""

import contextlib

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program

DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 375, "height": 740}
PATIENCE = 60_000  # ms
NO_VIEW = "nowhere"  # an address that fetches nothing

_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
)


@contextlib.contextmanager
def chromium():
    """Playwright runs an event loop in this thread until the block ends, so no async test fits inside."""
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        arguments = [*_OFFLINE, "--disable-gpu", "--font-render-hinting=none"]
        with playwright.chromium.launch(executable_path=program("chromium"), args=arguments) as browser:
            yield browser


@contextlib.contextmanager
def tab(browser, url, **options):
    """A page with no cookies yet, on which addresses are relative to `url`."""
    defaults = {"viewport": DESKTOP, "locale": "en-US", "timezone_id": "UTC", "reduced_motion": "reduce"}
    with browser.new_context(base_url=url, **defaults | options) as context:
        context.set_default_timeout(PATIENCE)
        yield context.new_page()


def sign_in(page, token):
    page.goto(f"/?token={token}#/{NO_VIEW}")
    page.get_by_text("Live", exact=True).wait_for()
    return page


def settle(page):
    """Wait until the view has its data."""
    page.locator("main h1").wait_for(state="attached")
    page.get_by_role("status", name="Loading").first.wait_for(state="detached")


def visit(page, address):
    page.goto(f"/#/{address}")
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    settle(page)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)
