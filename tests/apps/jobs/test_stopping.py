"""A job that has ended while its programs still run."""

import pytest

from controlplane.core.outcomes import Outcome


def cancel(rig, api, job):
    api.post(f"jobs/{job}/cancel/")
    rig.run()


def after(rig, parent, on="any"):
    return rig.submit(depends_on=[{"job": parent, "on": on}])


def schedule(api, overlap):
    api.post("schedules/", {"name": "s", "cron": "* * * * *", "job": {"app": "hello"}, "overlap": overlap})


@pytest.mark.parametrize("submitted_while_stopping", [False, True])
def test_a_dependant_waits_until_the_program_is_gone(rig, api, sign_in, submitted_while_stopping):
    worker = rig.join("w", slots=2)
    parent = rig.submit()
    child = None if submitted_while_stopping else after(rig, parent)
    cancel(rig, api, parent)
    child = child or after(rig, parent)
    assert (api.state(parent), api.job(parent)["stopping"], worker.jobs) == ("cancelled", True, [parent])
    assert api.reason(child) == ("dependency", f"Waiting for job {parent} to finish stopping.")
    assert all("cancelled, stopping" in sign_in("viewer").get(path).text for path in ("/jobs/", f"/jobs/{parent}/"))
    worker.finish(parent, Outcome.CANCELLED)
    assert (api.job(parent)["stopping"], worker.jobs) == (False, [child])


@pytest.mark.parametrize(
    ("shape", "policy"),
    [({"array": {"size": 3}}, {"limits.process_failures": 1}), ({"group": {"size": 3}}, {})],
    ids=["array", "group"],
)
def test_a_job_that_one_failure_ends_is_over_when_its_last_program_is(rig, api, shape, policy):
    worker = rig.join("w", slots=4)
    parent = rig.submit(policy, **shape)
    child = after(rig, parent, "failure")
    worker.fail(parent), worker.finish(parent, Outcome.STOPPED)
    assert (api.state(parent), api.state(child)) == ("failed", "pending")
    worker.finish(parent, Outcome.STOPPED)
    assert worker.jobs == [child]


def test_the_wait_ends_when_the_worker_is_lost(rig, api):
    lost = rig.join("lost")
    child = after(rig, parent := rig.submit())
    other = rig.join("other")
    cancel(rig, api, parent)
    lost.is_beating = False
    rig.advance(20)
    assert other.jobs == []
    rig.advance(20)
    assert other.jobs == [child]


def test_a_job_that_never_ran_has_nothing_to_stop(rig, api):
    assert api.post(f"jobs/{api.submit()}/cancel/")["stopping"] is False


def test_a_retry_while_it_stops_leaves_dependants_waiting_for_the_next_end(rig, api):
    worker = rig.join("w", slots=3)
    child = after(rig, parent := rig.submit(), "success")
    cancel(rig, api, parent)
    assert api.post(f"jobs/{parent}/retry/")["stopping"] is False
    worker.finish(parent, Outcome.CANCELLED)
    assert worker.jobs == [parent]
    worker.finish(parent)
    assert worker.jobs == [child]


def test_a_webhook_hears_of_the_end_once_the_program_is_gone(rig, api):
    hook = api.post("webhooks/", {"url": "http://localhost:9/in"})["id"]
    worker = rig.join("w")
    cancel(rig, api, job := rig.submit())
    assert api.all(f"webhooks/{hook}/deliveries/") == []
    worker.finish(job, Outcome.CANCELLED)
    assert [row["payload"]["type"] for row in api.all(f"webhooks/{hook}/deliveries/")] == ["job.cancelled"]


def test_a_schedule_skips_while_its_last_job_stops(rig, api):
    worker = rig.join("w", slots=2)
    schedule(api, "skip")
    rig.advance(60)
    cancel(rig, api, first := worker.jobs[0])
    rig.advance(60)
    assert (worker.jobs, api.get("schedules/s/")["last_note"]) == ([first], f"Skipped: job {first} was still stopping.")


def test_a_schedule_starts_a_replacement_only_when_all_earlier_programs_are_gone(rig, api):
    worker = rig.join("w", slots=3)
    schedule(api, "replace")
    rig.advance(180)
    third, second, first = (job["id"] for job in api.all("jobs/"))
    assert (worker.jobs, api.state(second)) == ([first], "cancelled")
    worker.finish(first, Outcome.CANCELLED)
    assert worker.jobs == [third]
