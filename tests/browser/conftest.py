import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import require
from tests.support.server import Server

DEADLINE_MS = 60_000


# By module: Playwright keeps an event loop running, and Django's ORM refuses to work beside one.
@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    expect.set_options(timeout=DEADLINE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def shared_server(new_storage):
    """One server for every module that needs no flags. Give each a cluster of its own."""
    with Server("serve", env=new_storage()) as server:
        yield server


@pytest.fixture
def console_errors():
    """Fails the test unless it ends empty. A test that provokes an error checks it and clears the list."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, console_errors):
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport={"width": 1440, "height": 900}, permissions=permissions) as context:
        context.set_default_timeout(DEADLINE_MS)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
        page.on("pageerror", lambda error: console_errors.append(str(error)))
        yield page
