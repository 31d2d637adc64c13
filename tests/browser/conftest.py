import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import require

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = require("chromium", "chromium-browser", "google-chrome", package="chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser, cluster):
    """Signed in as an admin. Any error in the console fails the test."""
    context = browser.new_context(base_url=cluster.url)
    opened, errors = context.new_page(), []
    opened.on("console", lambda message: message.type == "error" and errors.append(message.text))
    opened.on("pageerror", errors.append)
    opened.goto("/")
    opened.get_by_label("Name").fill("ada")
    opened.get_by_label("Password").fill(cluster.seed.password)
    opened.get_by_role("button", name="Sign in").click()
    expect(opened.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    yield opened
    context.close()
    assert errors == []
