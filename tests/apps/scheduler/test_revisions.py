"""A policy edit reaches the tasks that already wait."""

import pytest
from django.db import connection

from apps.jobs.models import Event, Job
from apps.policies.models import Revision
from controlplane.core.outcomes import Outcome


@pytest.fixture
def waiting(rig, api):
    """A job that has just failed on worker a, with an hour's wait before its one local retry."""
    api.queue("etl.nightly")
    api.set_policy(
        "global", {"retry.local": 1, "backoff.base": "1h", "backoff.curve": "fixed", "backoff.jitter": "none"}
    )
    worker = rig.join("a")
    job = rig.submit(queue="etl.nightly")
    worker.fail()
    return job


@pytest.mark.parametrize("scope", ["global", "queue:etl", "queue:etl.nightly", "app:hello", "job:{}"])
def test_it_runs_sooner_counting_from_its_failure(rig, api, waiting, scope):
    rig.advance(20)
    api.set_policy(scope.format(waiting), {"backoff.base": 30})
    rig.run()
    assert api.job(waiting)["next_attempt_at"] == "2030-01-01T00:00:30Z"
    assert api.attempts(waiting)[0]["decision"]["policy"]["backoff.base"] == 30
    rig.advance(10)
    assert api.state(waiting) == "running"


def test_it_runs_later(rig, api, waiting):
    api.set_policy("global", {"backoff.base": "2h", "backoff.max": None})
    rig.run()
    assert api.job(waiting)["next_attempt_at"] == "2030-01-01T02:00:00Z"


def test_it_runs_elsewhere(rig, api, waiting):
    other = rig.join("b")
    api.set_policy("global", {"retry.local": 0, "retry.reput": 1, "retry.reput_queues": ["default"], "backoff.base": 0})
    rig.run()
    assert (other.jobs, api.attempts(waiting)[1]["queue"]) == ([waiting], "default")


def test_it_fails_and_then_stays_finished(rig, api, waiting):
    api.set_policy("global", {"retry.local": 0})
    rig.run()
    assert "The policy changed. Gave up" in api.events(waiting, "revised")[0]["message"]
    api.set_policy("global", {"retry.local": 5})
    rig.run()
    assert (api.state(waiting), api.reason(waiting)[0]) == ("failed", "retries_exhausted")


def test_its_random_draw_is_kept(rig, api, waiting):
    def delay_with(base):
        api.set_policy("global", {"backoff.jitter": "full", "backoff.base": base})
        rig.run()
        return api.attempts(waiting)[0]["decision"]["delay"]

    assert delay_with(3000) == pytest.approx(3 * delay_with(1000))


def test_an_edit_that_changes_nothing_for_it_leaves_no_trace(rig, api, waiting):
    before = api.events(waiting)
    api.set_policy("queue:default", {"backoff.base": 0})
    api.set_policy("global", {"attempt.timeout": 5})
    rig.run()
    assert (api.events(waiting), api.state(waiting)) == (before, "backoff")


def test_a_launch_delay_is_cut_short(rig, api):
    worker = rig.join("w")
    api.set_policy("global", {"launch.delay": "1000d"})
    job = rig.submit()
    api.patch("policies/global/", {"unset": ["launch.delay"]})
    rig.run()
    assert worker.jobs == [job]


def test_a_large_sweep_lets_work_start_and_survives_a_new_scheduler(rig, api):
    api.set_policy("global", {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    worker = rig.join("w", slots=700)
    api.submit_many(700)
    rig.run()
    worker.send(*[worker.report(outcome=Outcome.EXIT, exit_code=1) for _ in range(700)])
    rig.run()
    api.set_policy("global", {"retry.local": 0})
    fresh = api.submit()
    rig.one_pass()
    assert (worker.jobs, Job.objects.filter(state="backoff").count()) == ([fresh], 200)
    rig.restart_scheduler()
    rig.run()
    assert Job.objects.filter(state="failed").count() == 700
    assert not Revision.objects.filter(applied=False).exists()


def test_an_edit_that_is_swept_while_a_job_is_being_submitted_reaches_it(rig, api, django_capture_on_commit_callbacks):
    worker = rig.join("w")
    api.set_policy("global", {"launch.delay": "1000d"})
    edits = [{"launch.delay": 0}]

    def edit_before_the_insert(execute, sql, *rest):
        if "INSERT INTO jobs_job " in sql.replace('"', "") and edits:
            api.set_policy("global", edits.pop())
            rig.run()
        return execute(sql, *rest)

    with django_capture_on_commit_callbacks(execute=True), connection.execute_wrapper(edit_before_the_insert):
        job = api.submit()
    rig.run()
    assert worker.jobs == [job]


def test_those_that_are_due_soonest_are_revised_first(rig, api, monkeypatch):
    monkeypatch.setattr("apps.scheduler.revisions.REVISED_TOGETHER", 1)
    worker, jobs = rig.join("w"), []
    for base in ("3h", "1h", "2h"):
        jobs.append(rig.submit({"retry.local": 1, "backoff.base": base, "backoff.jitter": "none"}))
        worker.fail()
    api.set_policy("global", {"backoff.max": "1d"})
    rig.run()
    api.set_policy("global", {"backoff.factor": 3})
    rig.run()
    revised = Event.objects.filter(kind="revised").order_by("id").values_list("job", flat=True)
    assert list(revised)[-3:] == [jobs[1], jobs[2], jobs[0]]
