"""Every figure is compared with what the test itself has made happen."""

import os
import random
from collections import Counter
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps as registry
from django.urls import reverse

from apps.accounts.permissions import EVERYTHING
from apps.common.slots import Window
from apps.history import queries
from apps.history.models import Activity
from apps.jobs.models import Attempt, Job, Recount
from controlplane.core.outcomes import Outcome
from tests.support.figures import RESULTS, exported, failures_everywhere, in_metrics

LATER = {"retry.local": 2, "backoff.base": "40min", "backoff.curve": "fixed", "backoff.jitter": "none"}
HOUR, DAY = 3600, 86400
WINDOWS = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY}


@pytest.fixture
def browser(sign_in):
    return sign_in("viewer")


def charted(rig, seconds=HOUR):
    return tuple(queries.total(queries.by_slot(EVERYTHING, timedelta(seconds=seconds), HOUR, rig.now).values()))


@pytest.fixture
def agree(rig, api, browser):
    def check(succeeded, retried, failed):
        """For a history that all lies within the last hour."""
        rig.jump(1)
        expected, failures = (succeeded, retried, failed), retried + failed
        assert charted(rig) == charted(rig, DAY) == in_metrics(api.client.get("/metrics").text) == expected
        assert tuple(browser.get("/workers/").context["fleet"]) == expected
        assert tuple(browser.get("/queues/").context["rows"][0]["ended"] or (0, 0, 0)) == expected
        assert set(failures_everywhere(browser, api, "window=1h").values()) == {failures}
        listed = Counter(row["counts_as"] for row in exported(browser))
        assert (listed["retried"], listed["failed"]) == (retried, failed)
        assert sum(row["failed_attempts"] for row in api.get("usage/")["results"]) == failures
        assert not Recount.objects.exists()

    return check


@pytest.fixture
def two_waiting(rig, api, agree):
    api.set_policy("queue:default", LATER)
    worker = rig.join("w", slots=2)
    jobs = [rig.submit(), rig.submit()]
    worker.fail_saying("busy", exit_code=3), worker.fail_saying("busy", exit_code=3)
    rig.jump(120)
    return jobs


def test_a_long_attempt_belongs_to_the_window_in_which_it_ended(rig, api, browser, agree):
    worker = rig.join("w", slots=2)
    long, short = rig.submit(), rig.submit()
    rig.jump(3 * HOUR)
    worker.fail(short), rig.jump(1), worker.fail(long, duration=3 * HOUR)
    agree(0, 0, 2)
    assert [attempt.job_id for attempt in browser.get("/retries/?window=1h").context["attempts"]] == [long, short]


@pytest.mark.slow
def test_all_places_cut_aged_history_at_the_same_edge(rig, api, sign_in):
    """Each job fails once and is saved by its retry, a second before or after the edge of a window."""
    api.set_policy("global", {"retry.local": 1, "backoff.base": 0, "history.retention": "30d"})
    worker, began = rig.join("w"), rig.now
    asked_at = 8 * DAY + 20 * 60 + 30
    edges = {"7d": DAY, "24h": 7 * DAY, "1h": 8 * DAY - 40 * 60}
    ledger = [at + side for at in edges.values() for side in (-1, 0, 1)]
    for at in [*ledger, asked_at]:
        rig.jump(at - (rig.now - began).total_seconds())
        if at in ledger:
            rig.submit(), worker.fail(), worker.finish()
    browser = sign_in("viewer")
    for name, edge in edges.items():
        count, statistics = sum(at >= edge for at in ledger), api.get(f"failures/retries/?window={name}")
        assert Window(timedelta(seconds=WINDOWS[name]), rig.now).start == began + timedelta(seconds=edge)
        assert set(failures_everywhere(browser, api, f"window={name}").values()) == {count}
        overview = browser.get(f"/?window={name}")
        assert [summary.count for summary in overview.context["summaries"]] == [count]
        assert f"retried</span> <b>{count}</b>" in overview.text
        assert charted(rig, WINDOWS[name]) == (count, count, 0)
        assert statistics["retries"][0]["in_place"] == {"tried": count, "saved": count}
    assert tuple(browser.get("/queues/").context["rows"][0]["ended"]) == (2, 2, 0)
    assert tuple(browser.get("/workers/").context["fleet"]) == (2, 2, 0)


def test_an_edit_turns_waiting_retries_into_failures(api, agree, two_waiting):
    agree(0, 2, 0)
    api.set_policy("queue:default", {"retry.local": 0})
    agree(0, 0, 2)


def test_an_edit_turns_waiting_retries_into_successes(api, agree, two_waiting):
    api.set_policy("queue:default", {"retry.rules": [{"exit_codes": [3], "action": "succeed"}]})
    agree(2, 0, 0)
    assert api.attempts(two_waiting[0])[0]["cause"] is None


def test_a_retry_that_is_cancelled_or_runs_out_of_time_was_no_retry(rig, api, agree, two_waiting):
    first, second = two_waiting
    api.post(f"jobs/{first}/cancel/")
    rig.restart_scheduler()
    api.set_policy(f"job:{second}", {"limits.deadline": 130}), rig.jump(20)
    agree(0, 0, 2)
    api.post(f"jobs/{first}/retry/"), rig.run(), rig.holder(first).finish()
    agree(1, 0, 2)
    decision = api.attempts(first)[0]["decision"]
    assert (decision["action"], decision["withdrawn"], decision["waited"]) == ("retry_local", True, None)


def test_a_replica_that_is_scaled_away_is_not_restarted(rig, api, agree):
    worker = rig.join("w", slots=2)
    job = rig.submit(LATER, service={"replicas": 2})
    worker.fail(index=1)
    api.patch(f"jobs/{job}/", {"service": {"replicas": 1}})
    agree(0, 0, 1)


def test_an_exit_that_a_rule_counts_as_success_is_one(rig, api, browser, agree):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 1, "backoff.base": 0, "retry.rules": [{"exit_codes": [3], "action": "succeed"}]})
    worker.fail(), worker.fail(exit_code=3)
    agree(1, 1, 0)
    assert [attempt["counts_as"] for attempt in api.attempts(job)] == ["retried", "succeeded"]
    assert api.get("failures/retries/")["retries"][0]["in_place"] == {"tried": 1, "saved": 1}
    for path in ("/retries/", f"/jobs/{job}/"):
        assert '<span class="state succeeded">exit 3</span>' in browser.get(path).text


def test_a_loss_is_a_failure_only_if_the_task_gives_up(rig, api, agree):
    worker = rig.join("w")
    rig.submit({"retry.lost": 1, "backoff.base": 0})
    worker.finish(outcome=Outcome.LOST)
    assert charted(rig) == (0, 0, 0)
    worker.finish(outcome=Outcome.LOST)
    agree(0, 0, 1)
    assert [cause["outcome"] for cause in api.all("failures/")] == ["lost"]


def test_retries_after_a_reput_count_in_both_queues_and_once_above_them(rig, api, browser):
    api.queue("etl.fast"), api.queue("etl.slow")
    rig.join("a"), rig.join("b")
    job = rig.submit({"retry.reput": 2, "retry.reput_queues": ["etl.slow"], "backoff.base": 0}, queue="etl.fast")
    for _ in range(3):
        rig.holder(job).fail()
    listed = {row["queue"].name: row["ended"] for row in browser.get("/queues/").context["rows"]}
    for queue, retried in (("etl.fast", 2), ("etl.slow", 1), ("etl", 2)):
        assert tuple(listed[queue]) == (0, retried, 1)
        assert set(failures_everywhere(browser, api, f"queue={queue}").values()) == {retried + 1}
        assert len(api.get(f"failures/retries/?queue={queue}")["retries"]) == 2
    assert in_metrics(api.client.get("/metrics").text, "etl.fast") == (0, 2, 1)


@pytest.mark.parametrize("shape", [{}, {"group": {"size": 1}}], ids=["single", "group"])
def test_the_history_has_the_wait_that_was_decided_and_the_one_that_was_served(rig, api, browser, shape):
    worker = rig.join("w")
    job = rig.submit(LATER | {"group.restarts": 2}, **shape)
    worker.fail(), rig.jump(120)
    api.patch("queues/default/", {"state": "paused"}), api.post(f"jobs/{job}/run-now/"), rig.jump(60)
    assert "Run now has skipped the wait." in browser.get("/retries/").text
    api.patch("queues/default/", {"state": "open"}), rig.run()
    worker.fail(), rig.jump(2405)
    found = [attempt["decision"] for attempt in api.attempts(job)[:2]]
    assert [(each["delay"], each["waited"], each["skipped"]) for each in found] == [
        (2400, 180, True),
        (2400, 2405, False),
    ]
    assert [(float(row["delay"]), float(row["waited"])) for row in exported(browser)] == [(2400, 2405), (2400, 180)]
    for path in ("/retries/", f"/jobs/{job}/"):
        assert "It waited 3 min, because Run now skipped the rest." in browser.get(path).text


def test_the_history_has_the_line_that_a_rule_matched(rig, api, browser):
    worker = rig.join("w")
    job = rig.submit({"retry.rules": [{"output": "quota", "action": "fail"}]})
    worker.fail_saying("starting\r\n=<b>\x1b[31mquota\x1b[0m exceeded\r\nbye\r\n")
    assert api.attempts(job)[0]["decision"]["matched_line"] == "=<b>quota exceeded"
    assert api.events(job, "failed")[0]["data"]["matched_line"] == "=<b>quota exceeded"
    assert [row["matched_line"] for row in exported(browser)] == ["'=<b>quota exceeded"]
    assert "<code>=&lt;b&gt;quota exceeded</code>" in browser.get("/retries/").text


def test_pages_of_the_history_leave_nothing_out_when_attempts_end_together(rig, api, browser):
    jobs = api.submit_many(60)
    worker = rig.join("w", slots=60)
    worker.send(*(worker.report(outcome=Outcome.EXIT, exit_code=1) for _ in jobs)), rig.run()
    first = browser.get("/retries/").context
    second = browser.get(f"/retries/?before={first['older']}").context
    assert sorted(attempt.job_id for attempt in first["attempts"] + second["attempts"]) == jobs
    assert second["older"] is None


def test_an_array_shows_the_highest_peak_of_its_tasks(rig, api, browser):
    worker = rig.join("w")
    job = rig.submit(array={"size": 3})
    for mebibytes in (20, 309, 19):
        worker.finish(peak_memory=mebibytes * 2**20)
    assert api.job(job)["peak_memory"] == 309 * 2**20
    assert '"peak-memory">309 MiB' in browser.get(f"/jobs/{job}/").text
    assert '"peak-memory">19 MiB' in browser.get(f"/jobs/{job}/?task=2").text


def test_an_upgrade_fills_the_new_columns_and_corrects_the_successes_that_have_a_cause(rig, api, browser):
    migration = import_module("apps.jobs.migrations.0016_fill_first_queues_and_peaks")
    api.queue("slow")
    rig.join("a"), rig.join("b")
    job = rig.submit({"retry.reput": 1, "retry.reput_queues": ["slow"], "backoff.base": 0}, array={"size": 1})
    rig.holder(job).fail(peak_memory=9), rig.holder(job).fail(peak_memory=5)
    Attempt.objects.filter(number=2).update(first_queue="", decision={"action": "succeed", "delay": 0, "reason": ""})
    Activity.objects.update(failed=0), Job.objects.update(peak_memory=None, peak_task=None)
    Activity.objects.filter(of="app").delete()
    import_module("apps.history.migrations.0010_fill_activity_of_apps").fill(registry, None)
    migration.fill(registry, None), migration.recount_successes(registry, None), rig.run()
    assert api.get("apps/hello/stats/")["total"]["succeeded"] == 1
    assert (charted(rig), api.job(job)["peak_memory"], len(exported(browser, "queue=default"))) == ((1, 1, 0), 9, 2)
    assert set(failures_everywhere(browser, api, "").values()) == {1}


def test_a_queue_shows_the_states_that_it_inherits(api, browser):
    api.queue("etl.a.b")
    api.patch("queues/etl/", {"state": "paused"}), api.patch("queues/etl.a/", {"state": "closed"})
    found = {queue["name"]: (queue["paused_by"], queue["closed_by"]) for queue in api.all("queues/")}
    assert found == {
        "default": (None, None),
        "etl": ("etl", None),
        "etl.a": ("etl", "etl.a"),
        "etl.a.b": ("etl", "etl.a"),
    }
    assert browser.get("/queues/").text.count(green := '<span class="state succeeded">open</span>') == 1
    assert green not in browser.get(reverse("queue-page", args=["etl.a.b"])).text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", "2"))))
def test_after_random_edits_and_cancels_the_figures_are_those_of_the_workers_ledger(rig, api, agree, seed):
    """In the end every job is over, so a failure was retried exactly if its task ran again."""
    draws, ledger = random.Random(seed), {}
    api.set_policy("global", {"retry.local": 2, "backoff.base": 8, "quarantine.enabled": False})
    shapes = [{}] * 8 + [{"array": {"size": 5}}] * 2 + [{"service": {"replicas": 2}}]
    jobs, worker = [api.submit(**shape) for shape in shapes], rig.join("w", slots=30)
    edits = [{"retry.local": count} for count in (1, 2, 5)] + [{"limits.process_failures": n} for n in (4, None)]
    for _ in range(20):
        for task in list(zip(worker.jobs, worker.indexes, strict=True)):
            if draws.random() < 0.7 and api.state(task[0]) == "running":
                has_failed = draws.random() < 0.8 or task[0] == jobs[-1]
                ledger.setdefault(task, []).append(has_failed)
                (worker.fail if has_failed else worker.finish)(task[0], index=task[1])
        if draws.random() < 0.4:
            api.set_policy("global", draws.choice(edits))
        api.send("POST", f"jobs/{draws.choice(jobs)}/{draws.choice(['cancel', 'run-now', 'run-now'])}/")
        rig.jump(3)
    api.post("jobs/actions/", {"action": "cancel", "filter": {}})
    cut_short, counts = set(zip(worker.jobs, worker.indexes, strict=True)), Counter()
    for task, runs in ledger.items():
        counts["retried"] += len(runs) - 1
        counts["retried" if task in cut_short else "failed" if runs[-1] else "succeeded"] += 1
    assert any(attempt.decision.get("withdrawn") for attempt in Attempt.objects.exclude(decision=None))
    agree(*(counts[result] for result in RESULTS))
