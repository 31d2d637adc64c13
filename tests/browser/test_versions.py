from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.cluster import mulligan

BROKEN = ["sh", "-c", 'echo "no table $1" >&2; exit 3', "sh", "{{table}}"]


def check_looks(page):
    page.evaluate("void htmx.on('htmx:beforeRequest', event => event.preventDefault())")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


def test_an_app_is_fixed_and_its_jobs_use_the_fix_from_the_page_and_the_terminal(cluster, page):
    cluster.api.post("apps/", {"name": "load", "command": BROKEN, "parameters": {"table": {}}})
    load = {"app": "load", "params": {"table": "sales"}, "requires": {"cpus": 0.1}}
    job, other, _ = cluster.post(load), cluster.post(load), cluster.post(load | {"not_before": "2999-01-01"})
    report, mail = (cluster.submit("true", depends_on=[{"job": parent.id}]) for parent in (job, other))
    report.wait("failed"), mail.wait("failed")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/apps/load/edit/")
    page.get_by_label("Command", exact=True).fill("echo loaded {{table}}")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved app load.")).to_be_visible()
    for path in ("/failures/?app=load", "/apps/load/versions/", f"/jobs/{job.id}/"):
        page.goto(path)
        check_looks(page)
    expect(page.locator("#changed")).to_contain_text("+ command: echo loaded")
    page.get_by_role("button", name="Retry with the latest version").click()
    report.wait("succeeded")
    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("table")).to_have_value("sales")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#output")).to_contain_text("loaded sales")

    retried = mulligan(cluster.env, "retry", other.id, "--latest", "--dependants").stdout
    assert retried.endswith(", with version 2 of load.\nRetried 1 dependant.\n")
    mail.wait("succeeded")
    assert mulligan(cluster.env, "use-latest", "--app", "load").stdout == "Moved 1 job to the latest version.\n"
    assert "at version 3" in mulligan(cluster.env, "apps", "restore", "load", "1").stdout
    assert (
        "restored from version 1\n  - command: echo loaded" in mulligan(cluster.env, "apps", "versions", "load").stdout
    )
