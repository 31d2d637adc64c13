from playwright.sync_api import expect

from tests.support.waiting import until


def opened(cluster, page, name, values):
    cluster.api.post("queues/", {"name": f"default.{name}"})
    cluster.api.patch(route := f"policies/queue:default.{name}/", {"values": values})
    page.goto(f"/{route}")
    return route


def press(page, name="Save"):
    page.get_by_role("button", name=name, exact=True).click()


def test_two_operators_each_add_a_rule_and_a_rollback_spares_an_unseen_revision(cluster, page):
    route = opened(cluster, page, "ruled", {"retry.lost": 1})
    press(page, "Add a rule")
    page.get_by_label("and the exit code").fill("3"), page.get_by_role("combobox", name="Then").select_option("fail")
    cluster.api.patch(route, {"values": {"retry.rules": [{"exit_codes": [75], "action": "retry_free"}]}})
    press(page)
    expect(page.get_by_role("alert")).to_contain_text("Rule 1 added: if the exit code is 75, retry for free")
    press(page)
    expect(page.get_by_text("Saved as revision 3.")).to_be_visible()
    assert [rule["exit_codes"] for rule in cluster.api.get(route)["values"]["retry.rules"]] == [[75], [3]]

    cluster.api.patch(route, {"values": {"retry.local": 9}})
    press(page, "Roll back to before 3")
    expect(page.get_by_role("alert")).to_contain_text("retry.local: inherited → 9")
    press(page)
    expect(page.get_by_text("Saved as revision 5.")).to_be_visible()
    values = cluster.api.get(route)["values"]
    assert (values["retry.local"], len(values["retry.rules"])) == (9, 1)

    press(page, "Roll back to before 5")
    expect(page.get_by_text("Rolled back;")).to_be_visible()
    press(page, "Roll back to before 5")
    expect(page.get_by_text("Nothing was changed")).to_be_visible()


def test_a_warning_names_the_job_and_a_yes_holds_only_for_the_values_that_it_was_about(cluster, page):
    route = opened(cluster, page, "warned", {"limits.process_failures": 9})
    script = '[ "$MULLIGAN_TASK_INDEX" -ge 2 ] && exec sleep 600; exit 1'
    job = cluster.submit(script, queue="default.warned", name="shards", array={"size": 202, "max_running": 1})
    until(lambda: len(job.runs) == 3)
    page.get_by_role("textbox", name="limits.process_failures").fill("2")
    press(page)
    expect(page.get_by_role("alert")).to_contain_text("1 job will fail at once, which ends 200 unfinished tasks.")
    expect(page.get_by_role("alert").get_by_role("link", name=f"shards #{job.id}")).to_be_visible()
    page.get_by_role("textbox", name="limits.process_failures").fill("1")
    press(page, "Save anyway")
    expect(page.get_by_role("alert")).to_contain_text("changed after the warning")
    assert cluster.api.get(route)["revision"] == 1

    page.goto("/admin/policies/policy/?q=default.warned")
    page.get_by_role("link", name="queue:default.warned").click()
    page.locator("[name='limits.process_failures']").fill("2")
    press(page)
    expect(page.get_by_text("1 job will fail at once")).to_be_visible()
    assert job.read()["state"] == "running"
    page.get_by_label("Save anyway").check()
    press(page)
    job.wait("failed")

    page.goto(f"/{route}#history-keys")
    page.get_by_role("textbox", name="history.retention").fill("1ms")
    press(page)
    expect(page.get_by_role("alert")).to_contain_text("1 finished job will be deleted")


def test_a_rule_is_tried_on_recent_logs_and_one_that_ends_waiting_jobs_asks(cluster, page):
    route = opened(cluster, page, "tried", {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    job = cluster.submit("echo 'FATAL: Disk Full'; echo bye; exit 1", queue="default.tried")
    job.wait("backoff")
    until(lambda: b"bye" in job.log())
    press(page, "Add a rule")
    page.get_by_label("and the output matches").fill("disk full")
    page.get_by_label("ignore case").uncheck()
    press(page, "Try on recent failures")
    expect(page.locator(".trial")).to_contain_text("1 more would match with “ignore case”")
    page.get_by_label("ignore case").check()
    press(page, "Try on recent failures")
    expect(page.locator(".trial")).to_contain_text("FATAL: Disk Full")
    page.get_by_role("combobox", name="Then").select_option("succeed")
    press(page)
    expect(page.get_by_role("alert")).to_contain_text("1 waiting task will count as a success")
    press(page, "Save anyway")
    job.wait("succeeded")
    assert cluster.api.get(route)["values"]["retry.rules"][0]["output"] == "(?i)disk full"


def test_on_a_phone_the_editor_leads_with_retries_and_save_is_in_reach(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/policies/global/")
    expect(page.get_by_role("button", name="Save")).to_be_in_viewport()
    expect(page.locator("details[open] h2").first).to_have_text("Retries")
    expect(page.get_by_role("textbox", name="breaker.window")).to_be_hidden()
