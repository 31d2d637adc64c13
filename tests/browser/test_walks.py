import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from apps.dashboard.navigation import GROUPS
from tests.support.cluster import gate
from tests.support.waiting import until


def queue_with(cluster, name, values):
    """Below `default`, so that the workers serve it."""
    cluster.api.post("queues/", {"name": f"default.{name}"})
    cluster.api.patch(f"policies/queue:default.{name}/", {"values": values})
    return f"default.{name}"


def test_shortening_a_backoff_makes_the_waiting_job_run(cluster, page):
    hour = {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"}
    job = cluster.submit('[ "$MULLIGAN_ATTEMPT" = 2 ]', queue=queue_with(cluster, "slow", hour), name="patient")
    page.get_by_role("link", name="patient").click()
    expect(page.locator(".reason")).to_contain_text("Retry 1 of 1 on the same worker; wait 1 h.")

    page.get_by_role("link", name="Policy of default.slow").click()
    page.get_by_role("textbox", name="backoff.base").fill("1s")
    expect(page.locator("#effect")).to_contain_text("gives up after 2 s of waiting")
    assert len(job.runs) == 1
    page.get_by_label("Why?").fill("the outage is over")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".revisions tbody tr").first).to_contain_text("ada")
    expect(page.locator(".revisions tbody tr").first).to_contain_text(
        "backoff.base: 1h → 1s the outage is over", use_inner_text=True
    )

    page.goto(f"/jobs/{job.id}/")
    expect(page.locator("h1")).to_contain_text("succeeded")
    assert len(job.runs) == 2


def test_finding_a_failed_job_from_the_front_page_and_reading_why_each_attempt_failed(cluster, page):
    job = cluster.submit(
        'echo "broke on try $MULLIGAN_ATTEMPT" >&2; exit 3', policy={"retry.reput": 1, "backoff.base": 0}
    )
    job.wait("failed")
    page.goto("/")
    page.locator("#total-failed").click()
    page.locator(f"#job-{job.id}").click()
    expect(page.locator(".attempts tbody tr").last).to_contain_text("Re-put 1 of 1 to another worker")
    expect(page.locator("#output")).to_contain_text("broke on try 2")
    page.get_by_role("link", name="Log of attempt 1").click()
    expect(page.locator("#output")).to_contain_text("broke on try 1")


def test_a_running_job_s_page_follows_its_log_and_cancels_it(cluster, page, tmp_path):
    job = cluster.submit(f"seq 100; {gate(tmp_path / 'go')}; echo later; exec sleep 600")
    page.goto(f"/jobs/{job.id}/")
    expect(page.locator("#output")).to_contain_text("100")
    (tmp_path / "go").touch()
    expect(page.locator("#output")).to_contain_text("later")
    page.wait_for_function("document.querySelector('#output .log').scrollTop > 1000")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".attempts")).to_contain_text("cancelled")


def test_learning_why_a_job_waits_and_turning_on_scheduling_backoff(cluster, page):
    job = cluster.submit("true", queue=queue_with(cluster, "gpu", {}), requires={"labels": {"gpu": "a100"}})
    expect(page.locator("tr", has=page.locator(f"#job-{job.id}"))).to_contain_text(
        "Needs gpu=a100; none of 3 workers has it."
    )
    page.goto("/policies/queue:default.gpu/")
    page.get_by_role("combobox", name="scheduling_backoff.enabled").select_option("on")
    page.get_by_role("textbox", name="scheduling_backoff.interval").fill("0")
    expect(page.locator("#effect")).to_contain_text("Give a duration above 0")
    page.get_by_role("textbox", name="scheduling_backoff.interval").fill("10 min")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved as revision 1.")).to_be_visible()
    page.goto(f"/jobs/{job.id}/")
    expect(page.locator(".history")).to_contain_text("Set aside 1 time, for 10 min.")
    expect(page.locator(".reason")).to_contain_text("scheduling_backoff")


def test_the_second_of_two_editors_sees_the_first_s_change_and_loses_no_input(cluster, page):
    scope = f"queue:{queue_with(cluster, 'shared', {'retry.lost': 1})}"
    page.goto(f"/policies/{scope}/")
    page.get_by_role("textbox", name="retry.local").fill("2")
    cluster.api.patch(f"policies/{scope}/", {"values": {"retry.lost": 9}})
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("retry.lost: 1 → 9")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved as revision 3.")).to_be_visible()
    assert cluster.api.get(f"policies/{scope}/")["values"] == {"retry.local": 2, "retry.lost": 9}

    page.get_by_role("button", name="Roll back to before 2").click()
    expect(page.get_by_text("Rolled back;")).to_be_visible()
    assert cluster.api.get(f"policies/{scope}/")["values"] == {"retry.lost": 1}


def test_lowering_a_limit_ends_an_array_and_its_page_shows_the_budget_and_the_failure(cluster, page):
    script = '[ "$MULLIGAN_TASK_INDEX" -ge 2 ] && exec sleep 600; echo "shard $MULLIGAN_TASK_INDEX is bad" >&2; exit 1'
    queue = queue_with(cluster, "limited", {"limits.process_failures": 4})
    job = cluster.submit(script, queue=queue, array={"size": 100_000, "max_running": 1})
    page.goto(f"/jobs/{job.id}/")
    expect(page.locator("#budgets")).to_contain_text("2 of 4")
    page.get_by_role("link", name=f"Policy of {queue}").click()
    page.get_by_role("textbox", name="limits.process_failures").fill("2")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("1 job will fail at once")
    assert job.read()["state"] == "running"
    page.get_by_role("button", name="Save anyway").click()
    expect(page.get_by_text("Saved as revision 2.")).to_be_visible()
    page.goto(f"/jobs/{job.id}/")
    expect(page.locator(".reason")).to_contain_text("2 attempts failed, and limits.process_failures is 2.")
    page.get_by_role("link", name="Task 0: failed").click()
    expect(page.locator("#output")).to_contain_text("shard 0 is bad")


def test_from_a_failure_group_to_a_rule_with_its_preview_and_a_retry(cluster, page):
    cluster.api.post("apps/", cluster.app | {"name": "grouped"})
    script = '[ "$MULLIGAN_ATTEMPT" = 2 ] || { echo "shard $$ is locked" >&2; exit 9; }'
    jobs = cluster.submit_many(2, script, app="grouped")
    until(lambda: [cause["count"] for cause in cluster.api.all("failures/?app=grouped")] == [2])
    page.goto("/failures/?app=grouped")
    expect(page.locator(".causes")).to_contain_text("shard <n> is locked")
    page.get_by_role("link", name="Make a rule").click()
    page.get_by_role("combobox", name="Then").select_option("retry_free")
    expect(page.locator("#past")).to_contain_text("2 tasks unknown")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved as revision 1.")).to_be_visible()
    page.goto("/failures/?app=grouped")
    page.get_by_role("button", name="Retry its jobs").click()
    page.get_by_role("button", name="Retry 2 jobs").click()
    expect(page.get_by_text("Retried 2 jobs.")).to_be_visible()
    assert [job.wait()["state"] for job in jobs] == ["succeeded"] * 2


def test_registering_a_function_and_calling_it(cluster, page):
    page.goto("/apps/new/")
    page.get_by_label("Name", exact=True).fill("shorten")
    page.get_by_label("Command").fill("kept")
    expect(page.get_by_label("Function")).to_be_hidden()
    page.get_by_label("It runs").press("ArrowDown")
    expect(page.get_by_label("Command")).to_be_hidden()
    page.keyboard.press("Tab")
    page.keyboard.type("textwrap.shorten")
    page.keyboard.press("Enter")
    expect(page.get_by_text('Give "textwrap:shorten".')).to_be_visible()
    expect(page.get_by_label("Function")).to_have_value("textwrap.shorten")
    expect(page.get_by_label("Command")).to_have_value("kept")
    page.get_by_label("Function").fill("textwrap:shorten")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Submit shorten").click()
    page.get_by_label("Arguments").fill('["one two three"]')
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_text("is not an object of names and values")).to_be_visible()
    page.get_by_label("Arguments").fill('{"text": "one two three", "width": 10}')
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#command")).to_have_text("textwrap:shorten(text='one two three', width=10)")
    expect(page.locator("#result")).to_have_text('"one [...]"')


def test_registering_an_app_submitting_to_it_and_cancelling_ticked_jobs(cluster, page):
    page.goto("/apps/new/")
    page.get_by_label("Name", exact=True).fill("nap")
    page.get_by_label("Command").fill("sleep {{seconds}}")
    page.get_by_role("button", name="Add a parameter").click()
    page.get_by_label("Parameter", exact=True).fill("seconds")
    page.get_by_role("combobox", name="Type").select_option("integer")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Submit nap").click()
    page.get_by_label("seconds").fill("600")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#command")).to_have_text("sleep 600")
    page.goto("/jobs/?q=app:nap")
    page.get_by_label("Tick all on this page").check()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled 1 job.")).to_be_visible()


def a_failed_run(cluster, prefix):
    steps = [
        {"name": "s" * 200, "app": "script", "each": ["true", "exit 1"], "params": {"script": "{{item}}"}},
        {"name": "last", "app": "script", "after": ["s" * 200], "params": {"script": "true"}},
    ]
    flow = cluster.api.post("workflows/", {"name": prefix + "w" * 150, "steps": steps})["name"]
    run = cluster.api.post(f"workflows/{flow}/runs/")["id"]
    until(lambda: cluster.api.get(f"runs/{run}/")["state"] == "failed")
    return flow, run


@pytest.mark.parametrize(("scheme", "width"), [("light", 390), ("dark", 1280)])
def test_pages_pass_axe_and_do_not_scroll_sideways(cluster, page, scheme, width):
    queue = queue_with(cluster, scheme + "x" * 150, {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    job = cluster.submit(f"echo {'y' * 500}; exit 1", queue=queue, name="n" * 200, tags=["t" * 100])
    job.wait("backoff")
    array = cluster.submit('[ "$MULLIGAN_TASK_INDEX" = 0 ]', array={"size": 30}, policy={"limits.failed_tasks": 1})
    array.wait("failed")
    cluster.api.post(
        "schedules/", {"name": scheme * 30, "cron": "@yearly", "job": {"app": "script", "params": {"script": ""}}}
    )
    flow, run = a_failed_run(cluster, scheme)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    routes = [entry.route for entries in GROUPS.values() for entry in entries]
    lists = [f"/{route}/" for route in routes if route not in ("overview", "api-docs", "admin:index")]
    forms = ("/apps/script/edit/", "/apps/script/submit/", f"/queues/{queue}/edit/")
    forms += (f"/queues/{queue}/", "/apps/script/")
    forms += (f"/workflows/{flow}/runs/", f"/workflows/{flow}/edit/", f"/runs/{run}/?step=last")
    for path in ("/", *lists, *forms, f"/jobs/{job.id}/", f"/jobs/{array.id}/", f"/policies/queue:{queue}/"):
        page.goto(path)
        page.evaluate("void htmx.on('htmx:beforeRequest', event => event.preventDefault())")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        results = Axe().run(page)
        assert results.violations_count == 0, results.generate_report()
