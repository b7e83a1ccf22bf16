"""The console in real Chromium. Any script error or breach of the content policy fails a test."""

from contextlib import ExitStack

import pytest

from tests import needs
from tests.console.driver import PATIENCE_MS, Console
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
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def person(browser, server):
    """Makes consoles, each in a browser profile of its own with these options, such as `locale`."""
    made = []
    with ExitStack() as stack:

        def make(width=1360, **options):
            context = browser.new_context(viewport={"width": width, "height": 900}, **options)
            made.append(Console(stack.enter_context(context).new_page(), server.url))
            return made[-1]

        yield make
        assert [fault for console in made for fault in console.faults] == []


@pytest.fixture
def console(person):
    return person()
