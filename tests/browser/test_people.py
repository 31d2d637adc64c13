import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.cluster import MULLIGAN, mulligan
from tests.support.provider import Provider
from tests.support.servers import free_port
from tests.support.web import serving


@pytest.fixture
def visitor(browser):
    with browser.new_context() as context:
        yield context.new_page()


def check_looks(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390, page.url
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


def test_an_admin_adds_a_user_who_changes_their_password_and_is_then_deactivated(cluster, page, visitor):
    name = "kim" * 40
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Users").click()
    page.get_by_role("link", name="Add a user").click()
    page.get_by_label("Name").fill(name)
    page.get_by_label("Role").select_option("viewer")
    page.get_by_role("button", name="Save").click()
    password = page.locator("#secret").inner_text()

    visitor.goto(f"{cluster.url}/account/")
    visitor.get_by_label("Name").fill(name)
    visitor.get_by_label("Password").fill(password)
    visitor.get_by_role("button", name="Sign in").click()
    visitor.get_by_label("Current password").fill(password)
    for label in ("New password", "New password again"):
        visitor.get_by_label(label, exact=True).fill("correct horse battery")
    visitor.get_by_role("button", name="Change the password").click()
    expect(visitor.get_by_text("Your password is changed")).to_be_visible()
    check_looks(visitor)

    page.get_by_role("link", name="Back to the users").click()
    check_looks(page)
    page.get_by_role("link", name=name).click()
    check_looks(page)
    page.get_by_role("button", name="Deactivate").click()
    expect(page.get_by_text("Their sessions end")).to_be_visible()
    page.get_by_role("button", name="Deactivate").click()
    expect(page.get_by_role("button", name="Activate", exact=True)).to_be_visible()
    visitor.reload()
    expect(visitor.get_by_role("heading", name="Sign in")).to_be_visible()
    assert f"{name}  viewer  deactivated" in mulligan(cluster.env, "users").stdout


def test_single_sign_on_with_passwords_off_and_then_with_the_provider_down(cluster, visitor, monkeypatch):
    port, blocked = free_port(), []
    visitor.on("console", lambda message: "Content Security Policy" in message.text and blocked.append(message.text))
    # The provider's page asks for a style sheet from the internet.
    visitor.route("https://**", lambda route: route.abort())
    cluster.api.post("teams/", {"name": "signed-on", "grants": [{"queue": "a", "role": "viewer"}]})
    with Provider(f"http://127.0.0.1:{port}/login/sso/callback/") as provider:
        provider.set_claims("u-17", preferred_username="lee", groups=["signed-on"])
        given = {"ISSUER": provider.url, "CLIENT_ID": provider.client_id, "CLIENT_SECRET": provider.client_secret}
        env = {f"MULLIGAN_OIDC_{name}": value for name, value in given.items()} | {"MULLIGAN_PASSWORDS": "false"}
        monkeypatch.setattr(cluster, "env", cluster.env | env)
        with serving(cluster, port, *MULLIGAN[1:], "web", "--bind", f"127.0.0.1:{port}") as url:
            visitor.goto(f"{url}/account/")
            expect(visitor.get_by_label("Password")).to_have_count(0)
            visitor.get_by_role("link", name="single sign-on").click()
            visitor.locator("input[name=sub]").fill("u-17")
            visitor.get_by_role("button", name="Authorize").click()
            expect(visitor.locator(".facts")).to_contain_text(
                "lee Role member Teams signed-on viewer on a", use_inner_text=True
            )

            visitor.get_by_role("button", name="Sign out").click()
            provider.stop()
            visitor.get_by_role("link", name="single sign-on").click()
            expect(visitor.get_by_role("heading", name="Single sign-on is not available")).to_be_visible()
            check_looks(visitor)
    assert blocked == []
