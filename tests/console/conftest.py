"""The console in real Chromium. Any script error or breach of the content policy fails a test."""

import pytest

from tests import needs
from tests.console.driver import Console
from tests.harness import Server

# Without these, Chromium calls its maker's servers at every start.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The console shows every model and job, so other tests' leftovers would be in its way."""
    with Server(tmp_path_factory.mktemp("console") / "home") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, so it must not outlive these tests."""
    playwright, chromium = needs.module("playwright.sync_api"), needs.program("chromium")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def console(browser, server):
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        console = Console(context.new_page(), server.url)
        yield console
        assert console.faults == []
