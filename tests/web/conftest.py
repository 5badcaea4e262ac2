"""Real Chromium on a real service. A console error or a request to another host fails the test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.pages import PATIENCE_MS, QUIET_FLAGS, Visit

# The shell comes first, since the whole browser builds a window and its toolbar for every test.
CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser")


# Not for longer than a file: Playwright's event loop would stop later tests from running their own.
@pytest.fixture(scope="module")
def browser():
    if not (executable := next(filter(None, map(shutil.which, CHROMIUMS)), None)):
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """`visit(service, "#/jobs", **context_options)` opens a page in a fresh profile."""
    visits = []

    def start(service, place="", **options):
        context = browser.new_context(**{"viewport": {"width": 1200, "height": 1800}} | options)
        context.set_default_timeout(PATIENCE_MS)
        visits.append(Visit(context.new_page(), service.url))
        return visits[-1].open(place)

    yield start
    for each in visits:
        each.page.context.close()
    assert [fault for each in visits for fault in each.faults()] == []
