"""An action does what was shown, and links and filters keep their context."""

import json
import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.cluster import mulligan
from tests.support.waiting import until

LATER = {"not_before": "2999-01-01"}


def ask_for_all(page, verb):
    page.get_by_label("Which jobs").select_option("matching")
    page.get_by_role("button", name=verb, exact=True).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def states(jobs):
    return [job.read()["state"] for job in jobs]


def test_cancelling_all_that_match_reaches_only_the_jobs_that_were_counted(cluster, page):
    running = cluster.submit_many(2, "sleep 600", name="etl:daily")
    pending = cluster.submit_many(2, name="etl:daily", **LATER)
    for job in running:
        job.wait("running")
    page.get_by_label("Search jobs").fill("etl:daily state:pending,running")
    press(page, "Search")
    expect(page.locator(".jobs tbody tr")).to_have_count(4)
    page.locator("#tab-pending").click()
    expect(page.locator(".jobs tbody tr")).to_have_count(2)
    ask_for_all(page, "Cancel")
    expect(page.get_by_role("heading", name="Cancel 2 jobs?")).to_be_visible()
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    arrived = cluster.submit_many(2, name="etl:daily", **LATER)
    press(page, "Cancel 2 jobs")
    expect(page.get_by_text("Cancelled 2 jobs.")).to_be_visible()
    assert states([*running, *pending, *arrived]) == ["running"] * 2 + ["cancelled"] * 2 + ["pending"] * 2

    page.goto("/jobs/?q=etl:daily&state=cancelled")
    page.get_by_label("Tick all on this page").check()
    press(page, "Cancel")
    expect(page.get_by_text("No job was changed. 2 jobs had been cancelled already.")).to_be_visible()

    assert "It would reach 4 jobs" in mulligan(cluster.env, "bulk", "cancel", "etl:daily").stderr
    assert mulligan(cluster.env, "bulk", "cancel", "etl:daily", "--yes").stdout == "Cancelled 4 jobs.\n"
    assert 'Did you mean "default"?' in mulligan(cluster.env, "jobs", "queue:defualt").stderr


def test_hurrying_jobs_in_a_paused_queue_says_so_and_links_to_the_queue(cluster, page):
    cluster.api.post("queues/", {"name": "a.held", "state": "paused"})
    jobs = cluster.submit_many(3, queue="a.held")
    page.goto("/jobs/?queue=a.held")
    page.get_by_label("Tick all on this page").check()
    press(page, "Run now")
    expect(
        page.get_by_text(re.compile("No job was changed.*3 jobs are still held by the paused queue"))
    ).to_be_visible()
    page.goto(f"/jobs/{jobs[0].id}/")
    page.get_by_role("link", name="Resume queue a.held").click()
    press(page, "Resume a.held")
    assert [job.wait()["state"] for job in jobs] == ["succeeded"] * 3


def test_a_cause_s_retry_and_links_keep_to_the_filters(cluster, page):
    def fail_in(queue, **policy):
        job = cluster.submit("echo broken >&2; exit 4", app="filtered", queue=queue, policy=policy)
        job.wait("failed")
        return job

    def retries(jobs):
        return [
            len([event for event in cluster.api.all(f"{job.path}events/") if event["kind"] == "retried"])
            for job in jobs
        ]

    cluster.api.post("apps/", cluster.app | {"name": "filtered"})
    cluster.api.post("queues/", {"name": "b.spare"})
    moved = fail_in("a", **{"retry.reput": 1, "retry.reput_queues": ["b.spare"], "backoff.base": 0})
    jobs = [moved, on_a := fail_in("a"), on_b := fail_in("b")]
    until(lambda: [cause["count"] for cause in cluster.api.all("failures/?app=filtered")] == [4])

    page.goto("/failures/?app=filtered&queue=b.spar")
    expect(page.get_by_text("has failed in this time")).to_have_count(0)
    page.get_by_role("link", name="b.spare").click()
    page.get_by_role("link", name="Latest log").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"#{moved.id}")
    page.goto("/jobs/?q=queue:b.spare")
    expect(page.locator(f"#job-{moved.id}")).to_be_visible()

    page.goto("/failures/?app=filtered")
    page.get_by_label("Worker").fill("a")
    press(page, "Filter")
    page.get_by_role("link", name="Its retries").click()
    page.get_by_label("How far back").select_option("1h")
    press(page, "Filter")
    expect(page).to_have_url(re.compile("cause=[0-9]+&window=1h&queue=&app=filtered&version=&worker=a$"))
    page.get_by_role("link", name="Causes").click()
    press(page, "Retry its jobs")
    assert retries(jobs) == [0, 0, 0]
    press(page, "Retry 1 job")
    expect(page.get_by_text("Retried 1 job.")).to_be_visible()
    page.goto("/failures/?app=filtered&queue=b.spare")
    press(page, "Retry its jobs")
    press(page, "Retry 1 job")
    expect(page.get_by_text("Retried 1 job.")).to_be_visible()
    assert retries(jobs) == [1, 1, 0]

    on_a.wait("failed"), moved.wait("failed")
    cluster.api.patch(f"policies/job:{on_b.id}/", {"values": {"history.retention": "1s"}})
    until(lambda: not cluster.api.all(f"jobs/?id={on_b.id}"), "retention", 90)
    page.goto("/failures/?app=filtered&queue=b")
    page.get_by_role("link", name="Latest log").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"#{moved.id}")


def test_deleting_revoking_and_archiving_ask_first(cluster, page):
    cluster.api.post("queues/", {"name": "unwanted"})
    cluster.api.post("apps/", {"name": "aging", "command": ["true"]})
    cluster.api.post("schedules/", {"name": "yearly", "cron": "@yearly", "job": {"app": "aging"}})
    page.goto("/apps/aging/edit/")
    page.get_by_role("link", name="Archive").click()
    expect(page.get_by_text("1 schedule that uses it will fail")).to_contain_text("yearly")
    assert not cluster.api.get("apps/aging/")["archived"]
    press(page, "Archive")
    expect(page.get_by_text("Archived app aging.")).to_be_visible()
    for kind, name in (("schedule", "yearly"), ("queue", "unwanted")):
        page.goto(f"/{kind}s/{name}/edit/")
        page.get_by_role("link", name="Delete").click()
        expect(page.get_by_role("heading", name=f"Delete {kind} {name}?")).to_be_visible()
        assert name in json.dumps(cluster.api.all(f"{kind}s/"))
        press(page, "Delete")
        expect(page.get_by_text(f"Deleted {kind} {name}.")).to_be_visible()
    page.goto("/tokens/")
    press(page, "Make the token")
    hint = page.locator("#secret").inner_text()[:10]
    page.get_by_role("link", name=f"Revoke {hint}").click()
    assert hint in json.dumps(cluster.api.all("tokens/"))
    press(page, "Revoke")
    expect(page.get_by_text(f"Revoked token {hint}")).to_be_visible()
