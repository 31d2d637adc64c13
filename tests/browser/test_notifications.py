import json

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.cluster import mulligan
from tests.support.mail import mail_server
from tests.support.waiting import until


def test_an_address_made_on_the_page_is_tested_and_gets_a_failure_by_mail(page, cluster):
    with mail_server() as (port, mails):
        page.get_by_role("link", name="Settings").click()
        page.get_by_role("link", name="Notifications").click()
        page.get_by_role("link", name="Make a notification").click()
        page.get_by_label("Name").fill("On call")
        page.get_by_label("Address", exact=True).fill(f"mailto://127.0.0.1:{port}?from=a@example.com&to=b@example.com")
        page.get_by_label("Tags").fill("mailed")
        assert Axe().run(page).violations_count == 0
        page.get_by_role("button", name="Save").click()
        page.get_by_role("button", name="Send a test").click()
        expect(page.get_by_text("delivered", exact=True)).to_be_visible()

        job = cluster.submit("echo 'disk <b>full</b>' >&2; exit 3", tags=["mailed"]).wait("failed")["id"]
        until(lambda: len(mails) == 2, "the mail")
        assert mails[1]["Subject"] == f"Job {job} of script failed"
        assert "Error: disk <b>full</b>" in mails[1].get_content()
        expect(page.get_by_text("Error: disk <b>full</b>")).to_be_visible()
        assert Axe().run(page).violations_count == 0

        [listed] = json.loads(mulligan(cluster.env, "notifications", "--json").stdout)
        assert mulligan(cluster.env, "notifications", "test", str(listed["id"])).stdout == "Delivered.\n"
    refused = mulligan(cluster.env, "notifications", "test", str(listed["id"]))
    assert (refused.returncode, refused.stdout) == (1, "Not delivered. The connection failed: Connection refused.\n")
    page.get_by_role("link", name="Edit").click()
    page.get_by_role("link", name="Delete").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Deleted On call.")).to_be_visible()
