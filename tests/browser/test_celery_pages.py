from playwright.sync_api import expect

from tests.browser.test_outcomes import check_looks
from tests.support.projects import ADD, deliver_to, delivery


def test_a_celery_job_is_found_by_its_id_and_leads_to_its_children(cluster, page):
    parent = delivery(args_repr=f"(42, '{'long' * 40}')", kwargs_repr="{'notify': True}")
    _, child = deliver_to(cluster, parent, delivery(parent_id=parent.id, args_repr="(7,)", kwargs_repr="{}"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_label("Search jobs").fill(parent.id)
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".arguments")).to_contain_text(["(42, 'long"])
    check_looks(page)
    page.get_by_role("link", name=ADD).click()
    expect(page.locator("#command")).to_contain_text("long', notify=True)")
    check_looks(page)
    page.locator(f"#child-{child}").click()
    expect(page.locator("#command")).to_have_text(f"{ADD}(7)")

    before = cluster.api.get(f"apps/{ADD}/")
    page.goto(f"/apps/{ADD}/edit/")
    expect(page.get_by_label("Task", exact=True)).to_have_value(ADD)
    expect(page.get_by_label("Folder")).to_be_hidden()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Nothing was changed.")).to_be_visible()
    assert cluster.api.get(f"apps/{ADD}/") == before
    cluster.api.post("jobs/actions/", {"action": "cancel", "filter": {"app": ADD}})
