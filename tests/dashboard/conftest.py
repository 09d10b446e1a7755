from contextlib import contextmanager

import pytest

from tests.support.browser import NO_VIEW, chromium, sign_in, tab, visit
from tests.support.gateway import TOKEN

# Chromium logs a line of its own for a request that fails, whatever the page then does about it.
_FAILED_REQUEST = "Failed to load resource"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def console():
    """A test fails on whatever is left in it. `forgive(text)` excuses failed requests that it provoked."""
    forgiven = []

    class Console(list):
        def forgive(self, *causes):
            forgiven.extend(causes)

    def provoked(line):
        return line.startswith(_FAILED_REQUEST) and any(cause in line for cause in forgiven)

    lines = Console()
    yield lines
    assert [line for line in lines if not provoked(line)] == []


@contextmanager
def watched(page, gateway, console):
    listeners = {
        "console": lambda line: line.type in ("error", "warning") and console.append(line.text),
        "pageerror": lambda error: console.append(f"uncaught: {error}"),
        "dialog": lambda dialog: console.append(f"dialog: {dialog.message}") or dialog.dismiss(),
        "request": lambda sent: sent.url.startswith(gateway.url) or console.append(sent.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)


@pytest.fixture
def stranger(browser, gateway, console):
    """A tab in a new browser profile, which has not signed in."""
    with tab(browser, gateway.url) as page, watched(page, gateway, console):
        yield page


@pytest.fixture
def own_page(stranger):
    """For a test that changes its tab for good, as by signing out or closing it."""
    return sign_in(stranger, TOKEN)


@pytest.fixture(scope="module")
def shared_page(browser, gateway):
    with tab(browser, gateway.url) as page:
        yield sign_in(page, TOKEN)


@pytest.fixture
def page(shared_page, gateway, console):
    """A module's tests share one tab, since a new one costs more than most of them. It starts on no view."""
    with watched(shared_page, gateway, console):
        yield shared_page
        shared_page.unroute_all(behavior="wait")
        visit(shared_page, NO_VIEW)
