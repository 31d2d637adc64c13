import json
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.test_people import check_looks
from tests.support import past
from tests.support.cluster import mulligan


def give_history(cluster, **workloads):
    """Each in a queue and an app of that name."""
    words = []
    for name, (workload, size) in workloads.items():
        cluster.api.post("queues/", {"name": name})
        cluster.api.post("apps/", {"name": name, "command": ["true"], "queue": name})
        cluster.api.patch(f"policies/queue:{name}/", {"values": dict(past.BY_NAME[workload].policy)})
        words += [name, workload, str(size)]
    env = cluster.env | {"DJANGO_SETTINGS_MODULE": "controlplane.settings"}
    subprocess.run([sys.executable, "-m", past.__name__, *words], env=env, cwd=Path(__file__).parents[2], check=True)


def test_suggestions_are_followed_in_the_editor_and_the_terminal_or_dismissed(cluster, page):
    sizes = {"rows": (past.BAD_INPUT, 800), "flaky": (past.FLAKY, 400), "busy": (past.THROTTLED, 500)}
    give_history(cluster, **sizes, stuck=(past.HANGS, 600))
    page.goto("/")
    expect(page.get_by_role("link", name="All 4, with the evidence")).to_be_visible()
    check_looks(page)
    page.get_by_role("link", name="Allow one more re-put").click()
    expect(page.locator(".suggestion:target")).to_contain_text("A second re-put would probably save about")
    expect(page.locator(".suggestion")).to_have_count(4)
    check_looks(page)
    page.locator(".suggestion", has_text="hung for").get_by_role("link", name="#").last.click()
    expect(page.locator("h1")).to_contain_text("cancelled")

    for path, says in (("/apps/rows/", "never succeeded (0 of "), ("/policies/queue:busy/", "raise backoff.base")):
        page.goto(path)
        expect(page.locator("#suggested")).to_contain_text(says)
        page.get_by_role("link", name="Open in the editor").click()
        expect(page.get_by_text("Filled in, and not saved yet.")).to_be_visible()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved as revision 1.")).to_be_visible()
    [rule] = cluster.api.get("policies/app:rows/")["values"]["retry.rules"]
    assert (rule["exit_codes"], rule["output"][:6], rule["action"]) == ([2], "bad <b", "fail")
    assert cluster.api.get("policies/app:busy/")["values"] == {"backoff.base": 20}

    page.goto("/suggestions/")
    expect(page.locator(".suggestion")).to_have_count(2)
    page.locator(".suggestion", has_text="hung for").get_by_role("button", name="Dismiss").click()
    expect(page.locator("#dismissed")).to_contain_text("By ada")
    [left] = json.loads(mulligan(cluster.env, "suggestions", "--json").stdout)
    assert "Dismissed by ada" in mulligan(cluster.env, "suggestions", "--dismissed").stdout
    mulligan(cluster.env, "suggestions", "dismiss", left["id"])
    mulligan(cluster.env, "suggestions", "restore", left["id"])
    assert cluster.api.get("suggestions/?app=flaky")["results"]
    assert "Nothing was saved" in mulligan(cluster.env, "suggestions", "apply", left["id"], "--dry-run").stderr
    mulligan(cluster.env, "suggestions", "apply", left["id"])
    assert cluster.api.get("policies/app:flaky/")["values"] == {"retry.reput": 2}
    page.reload()
    expect(page.get_by_role("heading", name="Nothing to suggest")).to_be_visible()
    check_looks(page)
