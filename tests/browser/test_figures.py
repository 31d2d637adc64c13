"""The figures on the pages, against the ledger that the programs keep."""

import re
import sys

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.cluster import gate, mulligan
from tests.support.figures import csv_rows, in_metrics
from tests.support.waiting import until

LATER = {"retry.local": 1, "backoff.base": "40min", "backoff.curve": "fixed", "backoff.jitter": "none"}


@pytest.fixture
def queue(cluster, request):
    """Its own, since other tests have used the cluster."""
    return cluster.api.post("queues/", {"name": f"b.{request.node.name[5:17]}"})["name"]


def runs_of(cluster, *jobs):
    return [run for run in cluster.runs if int(run.job_id) in {job.id for job in jobs}]


def await_backoff(cluster, queue, count):
    until(lambda: len(cluster.api.all(f"jobs/?queue={queue}&state=backoff")) == count, "the failures")


def expect_figures(cluster, page, queue, succeeded, retried, failed):
    """Returns the rows of the CSV, and leaves the page at Retries."""
    expected, failures = (succeeded, retried, failed), retried + failed
    until(lambda: in_metrics(cluster.api.http.get(f"{cluster.url}/metrics").text, queue) == expected, "the metrics")
    until(lambda: cluster.api.get(f"failures/retries/?queue={queue}")["failed_attempts"] == failures, "the causes")
    page.goto(f"/queues/{queue}/?window=1h")
    for name, count in zip(("succeeded", "retried", "failed"), expected, strict=True):
        expect(page.locator(".keys .key").filter(has_text=re.compile(f"^{name} ")).first).to_have_text(
            f"{name} {count}"
        )
    for path in ("failures", "retries"):
        page.goto(f"/{path}/?window=1h&queue={queue}")
        expect(page.locator("#failed-attempts")).to_contain_text(f"{failures} failed attempt")
    rows = csv_rows(page.request.get(page.locator("#export").get_attribute("href")).text())
    assert [sum(row["counts_as"] == name for row in rows) for name in ("retried", "failed")] == [retried, failed]
    return rows


def test_retries_that_are_hurried_or_that_an_edit_ends(cluster, page, queue):
    cluster.api.patch(f"policies/queue:{queue}/", {"values": LATER})
    hurried, *others = cluster.submit_many(3, '[ "$MULLIGAN_ATTEMPT" = 2 ]', queue=queue)
    await_backoff(cluster, queue, 3)
    page.goto(f"/jobs/{hurried.id}/")
    page.get_by_role("button", name="Run now").click()
    expect(page.locator(".attempts")).to_contain_text(re.compile(r"wait 40 min\.\s+It waited .*Run now skipped"))
    hurried.wait()
    [row] = [row for row in expect_figures(cluster, page, queue, 1, 3, 0) if row["waited"]]
    first, second = runs_of(cluster, hurried)
    assert float(row["delay"]) == 2400 > second.at - first.at > float(row["waited"]) > 0
    expect(page.locator(".served")).to_have_text(re.compile("Run now skipped the rest"))
    assert "Run now skipped the rest" in mulligan(cluster.env, "show", hurried.id).stdout

    cluster.api.patch(f"policies/queue:{queue}/", {"values": {"retry.local": 0}})
    expect_figures(cluster, page, queue, 1, 1, 2)
    assert len(runs_of(cluster, hurried, *others)) == 4


def test_a_long_attempt_and_the_retries_of_a_reput_job_are_in_its_queues_figures(cluster, page, queue, tmp_path):
    other = cluster.api.post("queues/", {"name": f"{queue}-slow"})["name"]
    long = cluster.submit(f"{gate(tmp_path / 'go')}; exit 1", queue=queue)
    until(lambda: runs_of(cluster, long), "its start")
    cluster.query(f"UPDATE jobs_attempt SET assigned_at = '2020-01-01 00:00:00' WHERE job_id = {long.id} RETURNING id")
    policy = {"retry.reput": 2, "retry.reput_queues": [other], "retry.reput_patience": 0, "backoff.base": 0}
    (moved := cluster.submit("exit 2", queue=queue, policy=policy)).wait()
    (tmp_path / "go").touch(), long.wait()
    assert [run.queue for run in runs_of(cluster, moved)] == [queue, other, other]
    rows = expect_figures(cluster, page, queue, 0, 2, 2)
    assert [int(row["job"]) for row in rows] == [long.id, *[moved.id] * 3]
    expect(page.locator(".decisions tbody tr").first).to_contain_text(f"#{long.id}")


def test_causes_and_rules(cluster, page, queue):
    lines = ["HTTP 404 from db", "HTTP 503 from db", "No module named 's3fs'", "No module named 'boto3'"]
    jobs = [cluster.submit('echo "$1" >&2; exit 1', line, queue=queue) for line in lines]
    jobs.append(cluster.submit("echo 'FATAL: disk full'; echo 'WARNING: old flag' >&2; exit 1", queue=queue))
    rules = {"retry.rules": [{"output": "nothing to", "action": "succeed"}]}
    ruled = cluster.submit("echo '<b>nothing to do'; echo bye; exit 3", queue=queue, policy=rules)
    for job in (*jobs, ruled):
        job.wait()
    rows = expect_figures(cluster, page, queue, 1, 0, len(runs_of(cluster, *jobs)))
    assert [row["matched_line"] for row in rows if row["rule"]] == ["<b>nothing to do"]
    expect(page.locator(".decisions .matched")).to_have_text("Matched line: <b>nothing to do")
    expect(page.locator(".decisions .state.succeeded")).to_have_text("exit 3")
    assert "Matched line: <b>nothing to do" in mulligan(cluster.env, "show", ruled.id).stdout
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (results := Axe().run(page)).violations_count == 0, results.generate_report()
    page.goto(f"/failures/?queue={queue}")
    assert sorted(page.locator(".causes code.line").all_inner_texts()) == sorted([*lines, "FATAL: disk full"])


def test_the_preview_compares_with_todays_policy(cluster, page, queue):
    cluster.submit("exit 1", queue=queue, policy={"retry.local": 2, "backoff.base": 0}).wait()
    stuck = cluster.submit("true", queue=queue, requires={"gpus": 64})
    cluster.api.patch(f"policies/queue:{queue}/", {"values": {"limits.process_failures": 1}})
    page.goto(f"/policies/queue:{queue}/")
    page.evaluate("document.querySelectorAll('main details').forEach(each => each.open = true)")
    page.locator("[name='attempt.log_limit']").fill("1MiB")
    expect(page.locator("#past")).to_contain_text("0 decisions would differ, in 1 job")
    expect(page.locator("#past")).not_to_contain_text("sooner")
    page.locator("[name='scheduling_backoff.enabled']").select_option(label="on")
    expect(page.locator("#now")).to_contain_text("1 job that no worker can take would be set aside")
    expect(page.locator("#now")).not_to_contain_text("Nothing")
    cluster.api.post(f"{stuck.path}cancel/")


def test_the_state_of_a_child_queue_and_the_peak_of_an_array(cluster, page, queue):
    program = f"{sys.executable} -c \"b'x' * (300 * (1 - $MULLIGAN_TASK_INDEX) << 20)\""
    (job := cluster.submit(program, queue=queue, array={"size": 2, "max_running": 1})).wait()
    page.goto(f"/jobs/{job.id}/")
    expect(page.locator("#peak-memory")).to_have_text(re.compile(r"3\d\d(\.\d)? MiB in task 0"))
    cluster.api.post("queues/", {"name": f"{queue}.child"})
    for state in ("paused", "closed"):
        cluster.api.patch(f"queues/{queue}/", {"state": state})
        page.goto("/queues/")
        expect(page.locator("tr", has=page.locator(f"[id='queue-{queue}.child']"))).to_contain_text(
            f"{state} with {queue}"
        )
    assert f"closed with {queue}" in mulligan(cluster.env, "queues").stdout
