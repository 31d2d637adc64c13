from playwright.sync_api import expect

from tests.browser.test_people import check_looks
from tests.support.cluster import mulligan


def test_an_admin_makes_a_team_on_its_page_and_changes_it_in_the_terminal(cluster, page):
    for queue in ("team-a", "team-b"):
        cluster.api.post("queues/", {"name": queue})
    page.goto("/teams/new/")
    page.get_by_label("Name").fill("lab")
    page.get_by_label("Members").fill("lab-ana")
    page.get_by_label("Queue").fill("team-a")
    page.get_by_role("button", name="Add a queue").click()
    page.get_by_label("Queue").nth(1).fill("team-b")
    check_looks(page)
    page.get_by_label("Make the users that are new").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="viewer on team-b")).to_be_visible()
    check_looks(page)

    for words in ("grant lab submitter team-a", "revoke lab team-b", "add lab lab-ben", "remove lab lab-ana"):
        mulligan(cluster.env, "teams", *words.split())
    assert "lab submitter on team-a lab-ben" in " ".join(mulligan(cluster.env, "teams").stdout.split())
    mulligan(cluster.env, "teams", "delete", "lab")
    assert "lab" not in [team["name"] for team in cluster.api.all("teams/")]
