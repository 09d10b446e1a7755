import pytest

from tests.support.browser import chromium, tab
from tests.support.gateway import TOKEN

# Chromium logs a line of its own for a request that fails, whatever the page then does about it.
_FAILED_REQUEST = "Failed to load resource"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def console():
    """A test fails on whatever is left in it. `forgive(text)` drops failed requests that it provoked."""

    class Console(list):
        def forgive(self, *causes):
            provoked = [line for line in self if line.startswith(_FAILED_REQUEST)]
            self[:] = [line for line in self if line not in provoked or not any(c in line for c in causes)]

    lines = Console()
    yield lines
    assert lines == []


@pytest.fixture
def stranger(browser, gateway, console):
    """A tab that has not signed in."""
    with tab(browser, gateway.url) as page:
        page.on("console", lambda line: line.type in ("error", "warning") and console.append(line.text))
        page.on("pageerror", lambda error: console.append(f"uncaught: {error}"))
        page.on("dialog", lambda dialog: console.append(f"dialog: {dialog.message}") or dialog.dismiss())
        page.on("request", lambda sent: sent.url.startswith(gateway.url) or console.append(sent.url))
        yield page


@pytest.fixture
def page(stranger):
    stranger.goto(f"/?token={TOKEN}")
    stranger.get_by_text("Live", exact=True).wait_for()
    return stranger
