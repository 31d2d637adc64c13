"""An app's rate limit, through whole passes."""

from collections import Counter
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.catalog.models import App
from apps.jobs.models import Attempt
from controlplane.wire.projects import Declare, DeclaredTask
from tests.support.projects import ADD, join_celery


@pytest.fixture
def geo(api):
    api.post("apps/", {"name": "geo", "command": ["true"], "rate_limit": "10/min"})


def started(app="geo"):
    return Attempt.objects.filter(app=app).count()


def test_starts_are_evenly_spaced_across_queues_workers_and_schedulers(rig, api, geo):
    api.queue("other")
    rig.join("v", slots=9), rig.join("w", slots=9)
    api.submit_many(3, app="geo"), api.submit(app="geo", queue="other", array={"size": 5})
    assert rig.one_pass() == datetime(2030, 1, 1, 0, 0, 6, tzinfo=UTC)
    counts = [started()]
    for step in (5.9, 0.1, 5.9, 0.1):
        rig.jump(step)
        counts.append(started())
        rig.restart_scheduler()
    assert counts == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("rate", ["10/m", "100/s"])
def test_idle_time_earns_no_burst(rig, api, geo, rate):
    api.patch("apps/geo/", {"rate_limit": rate})
    worker = rig.join("w", slots=9)
    rig.submit(app="geo"), worker.finish()
    rig.advance(20)
    api.submit_many(5, app="geo"), rig.run()
    assert len(worker.holds) == 1


def test_a_fast_app_reaches_its_rate_though_passes_are_rarer_than_its_starts(rig, api, geo):
    api.patch("apps/geo/", {"rate_limit": "100/s"})
    rig.join("w", slots=500)
    api.submit(app="geo", array={"size": 500}), rig.run()
    for _ in range(19):
        rig.jump(0.05)
    assert started() == 96
    assert max(Counter(Attempt.objects.values_list("assigned_at", flat=True)).values()) == 5


@pytest.mark.parametrize("lanes", [1, 260])
def test_other_apps_go_past_it_also_when_its_lanes_are_parked(rig, api, geo, lanes):
    jobs = [{"app": "geo", "requires": {"memory": 1 + n % lanes}} for n in range(260)]
    api.post("jobs/bulk/", {"jobs": jobs})
    others = api.submit_many(3)
    rig.run()
    worker = rig.join("w", slots=9, memory=10**6)
    assert set(others) < set(worker.jobs)
    assert started() == 1
    rig.jump(6)
    assert started() == 2


def test_an_edit_reaches_waiting_jobs_and_is_audited(rig, api, geo):
    worker = rig.join("w", slots=9)
    *_, last = api.submit_many(4, app="geo")
    rig.run(), rig.jump(1)
    assert api.patch("apps/geo/", {"rate_limit": "1/s"})["rate_limit"] == "1/s"
    rig.run()
    assert (len(worker.holds), api.reason(last)[0]) == (2, "rate_limit")
    api.patch("apps/geo/", {"rate_limit": None}), rig.run()
    assert len(worker.holds) == 4
    assert api.all("audit/")[0]["details"] == "rate_limit from 1/s to none"
    assert "is not a rate" in api.faults("PATCH", "apps/geo/", {"rate_limit": "fast"})["rate_limit"]


def test_the_reason_names_the_app_and_the_wait(rig, api, geo):
    rig.join("w", slots=9)
    _, waiting = api.submit_many(2, app="geo")
    rig.run(), rig.jump(2)
    message = "App geo is at its rate limit of 10/m: its next attempt may start in 4 s."
    assert api.reason(waiting) == ("rate_limit", message)
    assert [job["id"] for job in api.all("jobs/?reason=rate_limit")] == [waiting]


def test_a_group_starts_whole_on_one_turn(rig, api, geo):
    worker = rig.join("w", slots=9)
    rig.submit(app="geo", group={"size": 3}), rig.submit(app="geo", group={"size": 3})
    assert len(worker.holds) == 3
    rig.jump(6)
    assert len(worker.holds) == 6


def test_it_neither_goes_ahead_nor_stops_others_from_going_ahead(rig, api, geo):
    worker = rig.join("w", takes_ahead=True)
    for _ in range(8):
        rig.submit(), worker.finish()
    api.submit_many(3), rig.run()
    first, _ = api.submit_many(2, app="geo")
    api.submit_many(3), rig.run()
    assert [held.is_ahead for held in worker.holds.values()] == [False, True, True, False, True, True, True]
    assert worker.jobs[3] == first
    assert not any(orders.recall for orders in worker.orders)
    api.patch("apps/hello/", {"rate_limit": "1/s"}), rig.run()
    assert worker.orders[-1].recall


def test_limits_of_idle_apps_cost_a_pass_no_query(rig, api, geo):
    def queries_to_start_one():
        job = api.submit()
        with CaptureQueriesContext(connection) as captured:
            rig.one_pass()
        worker.finish(job)
        return len(captured)

    worker = rig.join("w")
    queries_to_start_one()
    with_limit = queries_to_start_one()
    App.objects.update(rate_limit=None)
    assert queries_to_start_one() == with_limit


def declare(worker, rate):
    worker.ask(Declare("celery", {ADD: DeclaredTask("celery", rate_limit=rate)}, ["celery"]))
    return App.objects.get(name=ADD).rate_limit


def test_a_declared_limit_replaces_an_operator_s_only_when_it_changes(rig, api):
    worker = join_celery(rig)
    assert declare(worker, "0.5/s") == "1/2s"
    api.patch(f"apps/{ADD}/", {"rate_limit": "5/m"})
    assert [declare(worker, rate) for rate in ("0.5/s", "nonsense", "100/h", None)] == ["5/m", "5/m", "100/h", None]
    api.patch(f"apps/{ADD}/", {"rate_limit": "5/m"})
    assert declare(worker, None) == "5/m"


def test_a_limit_that_was_applied_before_the_first_worker_stays(rig, api):
    api.post("configuration/", {"apps": [{"name": ADD, "celery_task": ADD, "rate_limit": "5/m"}]})
    assert declare(join_celery(rig), "10/m") == "5/m"


def test_apply_falls_back_on_the_declared_limit_and_export_keeps_its_removal(rig, api):
    declare(join_celery(rig), "10/m")
    api.patch(f"apps/{ADD}/", {"rate_limit": None})
    assert api.post("configuration/", api.get("configuration/"))["changes"] == []
    api.post("configuration/", {"apps": [{"name": ADD, "celery_task": ADD}]})
    assert api.get(f"apps/{ADD}/")["rate_limit"] == "10/m"
