import os
import shutil

import pytest
from playwright.sync_api import sync_playwright
from report.samples import ARGUMENTS, installed_as_toy

QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def finished(shared_run):
    return shared_run(*ARGUMENTS)


@pytest.fixture(scope="session")
def with_figures(tmp_path_factory):
    return installed_as_toy("ILLUSTRATED", tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")  # Playwright holds this thread's event loop, which other tests need.
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.fixture
def page(browser):
    """A page that fails its test on any script error, dialog or breach of the security policy."""
    troubles = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        yield page
    assert not troubles
