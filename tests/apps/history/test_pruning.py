from django.apps import apps
from django.contrib.sessions.models import Session

from apps.accounts.permissions import EVERYTHING
from apps.jobs.models import Job, JobCount
from apps.jobs.queries import counts

DAY = 86400


def remaining():
    return set(Job.objects.values_list("id", flat=True))


def test_a_finished_job_goes_whole_and_in_batches_once_its_retention_has_passed(rig, api, monkeypatch):
    monkeypatch.setattr("apps.jobs.transitions.prune._ROWS", 2)
    worker = rig.join("w")
    job = api.post("jobs/", {"app": "hello", "tags": ["x"], "array": {"items": [{}] * 5}}, Idempotency_Key="k")["id"]
    api.set_policy(f"job:{job}", {"retry.lost": 1})
    rig.run()
    for _ in range(5):
        worker.fail_saying("no")
    rig.jump(29 * DAY)
    assert remaining() == {job}
    rig.jump(2 * DAY)
    left = {
        model.__name__
        for name in ("jobs", "failures")
        for model in apps.all_models[name].values()
        if model is not JobCount and model.objects.exists()
    }
    assert (left, counts.totals(EVERYTHING)) == (set(), {})


def test_a_change_of_retention_reaches_jobs_that_have_ended(rig, api):
    api.queue("kept")
    short, kept, waiting = api.submit(), api.submit(queue="kept"), api.submit()
    api.post("jobs/actions/", {"action": "cancel", "filter": {"id": [short, kept]}})
    api.set_policy("global", {"history.retention": "1h"})
    api.set_policy("queue:kept", {"history.retention": None})
    rig.run(), rig.jump(7200)
    assert remaining() == {kept, waiting}
    rig.jump(40 * DAY)
    assert remaining() == {kept, waiting}


def test_a_job_is_kept_while_an_unfinished_one_depends_on_it(rig, api):
    parent = api.submit(policy={"history.retention": 1})
    child = api.submit(depends_on=[{"job": parent, "on": "any"}])
    api.post(f"jobs/{parent}/cancel/")
    rig.run(), rig.jump(60)
    assert remaining() == {parent, child}
    api.post(f"jobs/{child}/cancel/")
    rig.jump(3600)
    assert remaining() == {child}


def test_a_parent_that_broke_a_dependency_is_kept_while_the_dependant_could_be_retried(rig, api):
    parent = api.submit(policy={"history.retention": 1})
    child = api.submit(depends_on=[{"job": parent}])
    api.post(f"jobs/{parent}/cancel/")
    rig.run(), rig.jump(3600)
    assert (api.state(child), remaining()) == ("failed", {parent, child})
    rig.jump(31 * DAY), rig.jump(3600)
    assert remaining() == set()


def test_a_job_that_is_half_deleted_takes_no_dependant_and_no_retry(api):
    api.post(f"jobs/{(job := api.submit())}/cancel/")
    Job.objects.update(is_being_pruned=True)
    assert "no job" in api.refused(400, "POST", "jobs/", {"app": "hello", "depends_on": [{"job": job}]})
    assert "being deleted" in api.refused(409, "POST", f"jobs/{job}/retry/")


def test_a_session_goes_once_it_has_expired(rig, sign_in):
    sign_in("viewer")
    rig.jump(13 * DAY)
    assert Session.objects.exists()
    rig.jump(2 * DAY)
    assert not Session.objects.exists()
