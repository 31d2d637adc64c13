import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import require

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = require("chromium", "chromium-browser", "google-chrome", package="chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="module")
def signed_in(browser, standing_cluster):
    """One tab for all tests: a new one costs Chromium seconds."""
    opened = browser.new_context(base_url=standing_cluster.url).new_page()
    opened.goto("/")
    opened.get_by_label("Name").fill("ada")
    opened.get_by_label("Password").fill(standing_cluster.password)
    opened.get_by_role("button", name="Sign in").click()
    expect(opened.get_by_role("heading", name="Overview", exact=True)).to_be_visible()
    errors = []
    opened.on("console", lambda message: message.type == "error" and errors.append(message.text))
    opened.on("pageerror", errors.append)
    return opened, errors


@pytest.fixture
def page(signed_in, cluster):
    """Signed in as an admin, at the job list. Any error in the console fails the test."""
    opened, errors = signed_in
    errors.clear()
    opened.emulate_media(color_scheme="light")
    opened.set_viewport_size({"width": 1280, "height": 720})
    opened.goto("/jobs/")
    yield opened
    assert errors == []
