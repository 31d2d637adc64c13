import pytest
from django.db import connection
from django.db.models import Q
from django.test.utils import CaptureQueriesContext

from tests.support.client import Api

ALL = {"dependants": True}


def after(*jobs, on="success"):
    return [{"job": job, "on": on} for job in jobs]


@pytest.mark.parametrize("batch", [1, 200])
def test_all_that_failed_because_of_a_job_is_revived_and_runs_in_order(rig, api, monkeypatch, batch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", batch)
    worker, root = rig.join("w"), rig.submit()
    left, right = api.submit(depends_on=after(root)), api.submit(depends_on=after(root), array={"size": 1})
    join = api.submit(depends_on=after(left, right))
    last, given_up = api.submit(depends_on=after(join)), api.submit(depends_on=after(root))
    alert = api.submit(depends_on=after(root, on="failure"))
    api.post(f"jobs/{given_up}/cancel/"), worker.fail(), worker.finish(alert)
    assert api.post(f"jobs/{root}/retry/", ALL)["dependants"]["matched"] == 4
    rig.advance(1)
    assert {api.reason(job)[0] for job in (left, right, join, last)} == {"dependency"}
    for job in (root, left, right, join, last):
        worker.finish(job)
    assert (api.state(last), api.state(given_up), api.outcomes(alert)) == ("succeeded", "cancelled", ["succeeded"])


def test_dependants_stay_failed_unless_they_are_asked_for(rig, api):
    root = api.submit()
    child = api.submit(depends_on=after(root))
    api.post(f"jobs/{root}/cancel/"), rig.run()
    assert "dependants" not in api.post(f"jobs/{root}/retry/")
    assert api.state(child) == "failed"


def test_one_with_another_failed_parent_or_another_owner_is_skipped(rig, api):
    mine = Api("submitter")
    root, other = mine.submit(), mine.submit()
    both, theirs = mine.submit(depends_on=after(root, other)), api.submit(depends_on=after(root))
    api.post(f"jobs/{root}/cancel/"), api.post(f"jobs/{other}/cancel/"), rig.run()
    action = mine.post(f"jobs/{root}/retry/", ALL)["dependants"]
    assert (action["done"], action["skipped"], "operator role" in action["first_refusal"]) == (0, 2, True)
    assert mine.post(f"jobs/{other}/retry/", ALL)["dependants"]["done"] == 1
    assert (api.state(both), api.state(theirs)) == ("pending", "failed")


def test_those_that_the_failure_has_not_reached_yet_go_on_waiting(rig, api):
    root = api.submit()
    child = api.submit(depends_on=after(root))
    last = api.submit(depends_on=after(child))
    api.post(f"jobs/{root}/cancel/"), api.patch("apps/hello/", {"command": ["true"]})
    api.post(f"jobs/{root}/retry/", ALL | {"latest": True})
    worker = rig.join("w")
    for job in (root, child, last):
        worker.finish(job)
    assert [(api.state(job), api.job(job)["version"]) for job in (root, child, last)] == [("succeeded", 2)] * 3


def test_many_dependants_take_few_queries_and_the_scheduler_does_the_rest(rig, api):
    root = api.submit()
    api.submit_many(450, depends_on=after(root))
    api.post(f"jobs/{root}/cancel/"), rig.run(), api.patch("apps/hello/", {"requires": {"cpus": 1}})
    with CaptureQueriesContext(connection) as queries:
        action = api.post(f"jobs/{root}/retry/", ALL | {"latest": True})["dependants"]
    assert (len(queries) < 120, action["done"], action["finished_at"]) == (True, 200, None)
    rig.advance(1)
    assert api.get(f"jobs/actions/{action['id']}/")["done"] == 450
    assert len(api.all("jobs/?state=pending&version=2&page_size=1000")) == 451


def test_a_dependant_with_many_items_is_moved_by_the_request_and_retried_in_its_turn(rig, api, monkeypatch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._MANY_ITEMS", Q(has_items=True))
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 1)
    api.patch("apps/hello/", {"parameters": {"n": {"type": "integer", "default": 1}}})
    root = api.submit()
    child = api.submit(depends_on=after(root))
    fit, unfit = (api.submit(depends_on=after(child), array={"items": [{"n": n}]}) for n in (1, 9))
    api.post(f"jobs/{root}/cancel/"), rig.run()
    api.patch("apps/hello/", {"parameters": {"n": {"type": "integer", "default": 1, "max": 5}}})
    started = api.post(f"jobs/{root}/retry/", ALL | {"latest": True})["dependants"]
    assert [api.job(job)["version"] for job in (fit, unfit)] == [3, 2]
    rig.advance(1)
    action = api.get(f"jobs/actions/{started['id']}/")
    assert (action["done"], action["skipped"], api.state(fit), api.state(unfit)) == (2, 1, "pending", "failed")
