from datetime import timedelta

import pytest
from django.utils import timezone

from apps.demo.history import making, removal
from apps.history.models import Activity
from apps.jobs.models import Attempt, Job
from apps.suggestions.queries.examiner import remembered
from apps.trends.models import DemoHistory
from tests.support.teams import browser_of, member
from tests.support.waiting import until

PAGES = ("/", "/jobs/", "/failures/", "/retries/", "/usage/", "/queues/demo/", "/apps/demo-fetch/")


def figures(api, browser):
    """The attempts and the failures of the last week, by each page that has them."""
    legend = browser.get("/?window=7d").context["chart"].legend
    charted = {label: int(text.replace(",", "")) for _, label, text in legend}
    usage, attempts = api.get("usage/?window=7d")["total"], sum(charted.values())
    failures = sum(cause["count"] for cause in api.all("failures/?window=7d"))
    assert (usage["attempts"], usage["failed_attempts"], attempts - charted["succeeded"]) == (attempts, *[failures] * 2)
    return attempts, failures


def retries(api):
    rows = api.get("failures/retries/?window=7d")["retries"]
    return sum(row[place]["tried"] for row in rows for place in ("in_place", "elsewhere"))


@pytest.mark.slow
def test_it_is_made_once_agrees_on_every_page_and_is_taken_out_again(rig, api, sign_in):
    rig.clock.shift(timedelta(minutes=30))
    making.install()
    browser, rows = sign_in("viewer"), Attempt.objects.all()
    stored = rows.count(), rows.exclude(outcome="succeeded").count()
    making.install()
    assert figures(api, browser) == stored
    of_apps = [api.get(f"apps/{app['name']}/stats/?window=7d")["total"] for app in api.all("apps/")]
    for totals in (of_apps, [api.get("queues/demo/stats/?window=7d")["total"]]):
        assert sum(each["retried"] + each["failed"] for each in totals) == stored[1]
    assert retries(api) == rows.filter(number__gt=1).count()
    day = api.get("queues/demo/stats/")
    assert [change["kind"] for change in day["changes"]] == ["policy", "version"]
    assert all(step["succeeded"] and step["wait"]["p50"] and step["tasks_running"] for step in day["results"])
    remembered.clear()
    until(lambda: not api.get("suggestions/")["unexamined"])
    suggested = {(each["app"], each["kind"]) for each in api.all("suggestions/")}
    assert suggested >= {
        ("demo-report", "fail_at_once"),
        ("demo-fetch", "longer_backoff"),
        ("demo-simulate", "set_timeout"),
    }
    reput = rows.filter(queue="demo.big").last().job_id
    assert all("Demo data" in browser.get(path).text for path in (*PAGES, f"/jobs/{reput}/"))
    member(api, "kim", default="viewer")
    assert "Demo data" not in browser_of("kim").get("/").text

    worker = rig.join("w")
    real = rig.submit(), worker.finish(), rig.submit(), worker.fail(), rig.jump(5)
    removal.remove()
    assert (figures(api, browser), retries(api)) == ((2, 1), 0)
    assert api.get("queues/demo/stats/")["total"]["run_time"]["p50"] is None
    rig.jump(5)
    assert set(Job.objects.values_list("id", flat=True)) == {real[0], real[2]}
    assert sum(count for _, count in browser.get("/").context["states"]) == 2
    assert "Demo data" not in browser.get("/").text


@pytest.mark.parametrize("use", ["a job", "a job that has been pruned", "a notification"])
def test_a_data_folder_that_is_in_use_gets_none(rig, api, use):
    if use == "a notification":
        api.post("notifications/", {"url": "http://127.0.0.1:9/"})
    elif use == "a job":
        api.submit()
    else:
        worker = rig.join("w")
        rig.submit(), worker.finish(), rig.jump(5), rig.jump(40 * 86400)
        assert (Job.objects.count(), Activity.objects.count()) == (0, 0)
    making.install()
    assert (DemoHistory.objects.count(), Attempt.objects.count()) == (0, 0)
    assert api.get("apps/demo-resize/")["version"] == 1


def test_a_job_that_was_submitted_while_the_history_was_made_is_not_taken_out(rig, api):
    began, worker = timezone.now(), rig.join("w")
    real = rig.submit()
    worker.finish()
    # On PostgreSQL the web server takes jobs meanwhile, which get lower ids than the made-up ones.
    nothing = {model.__name__: [] for model in removal.COUNTERS}
    DemoHistory.objects.create(until=began, last_job=real + 1, shared_rows=nothing)
    removal.remove()
    rig.jump(5), rig.jump(5)
    assert list(Job.objects.values_list("id", "policy")) == [(real, {})]
