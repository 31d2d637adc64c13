import pytest

from apps.jobs.models import Job
from controlplane.core.outcomes import Outcome

AT_ONCE = {"backoff.base": 0}
MANY = {"size": 100_000}


def used(api, job):
    return {budget["key"].removeprefix("limits."): budget["used"] for budget in api.job(job)["budgets"]}


def test_the_failure_that_reaches_a_limit_is_not_retried_and_the_sentence_has_the_numbers(rig, api):
    worker = rig.join("w")
    job = rig.submit({"limits.process_failures": 2, "retry.local": 1} | AT_ONCE, array=MANY)
    worker.finish(), worker.fail(), worker.finish(), worker.fail()
    assert api.reason(job) == (
        "process_failure_limit",
        "Stopped: 2 attempts failed, and limits.process_failures is 2. Attempt 1 of task 2 on w: exit 1.",
    )
    assert (api.attempts(job)[-1]["decision"]["action"], worker.holds) == ("fail", {})
    assert api.counts(job) == {"succeeded": 2, "failed": 1, "cancelled": 99_997}


def test_one_ready_task_lifts_the_limit_on_init_failures(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit({"limits.init_failures": 1}, array=MANY)
    worker.ready(index=1)
    worker.fail_to_start()
    assert (api.state(job), used(api, job)) == ("running", {"process_failures": 0, "init_cap": 1, "failed_tasks": 1})


@pytest.mark.parametrize("lift", ["a higher cap", "the window"])
def test_past_the_cap_nothing_starts_until_it_is_lifted(rig, api, lift):
    worker = rig.join("w", slots=2)
    job = rig.submit({"limits.init_cap": 1, "limits.window": 20}, array=MANY)
    worker.ready()
    worker.fail_to_start(index=1), worker.fail_to_start(index=2)
    assert (worker.indexes, api.reason(job)[0], api.state(job)) == ([0], "init_cap", "running")
    assert [found["id"] for found in api.all("jobs/?reason=init_cap")] == [job]
    api.set_policy(f"job:{job}", {"limits.init_cap": 2}) if lift == "a higher cap" else rig.advance(20)
    rig.run()
    assert worker.indexes == [0, 3]


@pytest.mark.parametrize(("gap", "state"), [(14, "failed"), (15, "running")])
def test_only_failures_within_the_window_count(rig, api, gap, state):
    worker = rig.join("w")
    job = rig.submit({"limits.process_failures": 5, "limits.window": 60} | AT_ONCE, service={})
    for _ in range(5):
        rig.advance(gap), worker.fail()
    assert api.state(job) == state


def test_a_lowered_limit_reaches_a_job_behind_a_backlog_in_one_pass(rig, api):
    api.submit_many(600, requires={"gpus": 1})
    worker = rig.join("w", slots=2)
    job = rig.submit(array=MANY)
    worker.fail(), worker.fail()
    api.set_policy("queue:default", {"limits.failed_tasks": 2})
    rig.one_pass()
    assert (api.reason(job)[0], sorted(worker.orders[-1].stops)) == ("failed_tasks", [3, 4])


def test_a_deadline_ends_a_job_that_never_started_and_follows_edits(rig, api):
    job = rig.submit()
    api.set_policy("global", {"limits.deadline": 100})
    rig.advance(50)
    api.set_policy("global", {"limits.deadline": 60})
    rig.advance(9)
    assert api.state(job) == "pending"
    rig.advance(1)
    assert api.reason(job)[0] == "deadline"


def test_a_retry_starts_the_counts_and_the_deadline_again(rig, api):
    worker = rig.join("w")
    job = rig.submit({"limits.process_failures": 2, "limits.window": "1h", "limits.deadline": 30}, array=MANY)
    rig.advance(20), worker.fail(), worker.fail()
    api.post(f"jobs/{job}/retry/")
    rig.advance(20), worker.fail()
    assert (api.state(job), used(api, job)["process_failures"], used(api, job)["deadline"]) == ("running", 1, 20)


def test_losses_drains_and_cancels_count_toward_no_limit(rig, api):
    lost, drained = rig.join("lost"), rig.join("drained")
    strict = {f"limits.{key}": 1 for key in ("process_failures", "init_failures", "init_cap", "failed_tasks")}
    job = rig.submit(strict | AT_ONCE, array={"size": 2})
    lost.is_beating = False
    api.post("workers/drained/drain/", {"deadline": 0})
    rig.run()
    drained.finish(outcome=Outcome.STOPPED, ready_after=None)
    rig.advance(30)
    last = rig.join("last")
    api.post(f"jobs/{job}/cancel/")
    last.finish(outcome=Outcome.STOPPED)
    assert (sorted(api.outcomes(job)), set(used(api, job).values())) == (["cancelled", "lost", "stopped"], {0})


def test_a_job_that_makes_the_monitor_raise_is_reported_and_the_others_are_judged(rig, api, caplog):
    worker = rig.join("w", slots=2)
    spoiled, healthy = (rig.submit(array={"size": 9, "max_running": 1}) for _ in range(2))
    worker.fail(spoiled), worker.fail(healthy)
    Job.objects.filter(id=spoiled).update(policy={"limits.window": "long"})
    api.set_policy("global", {"limits.process_failures": 2, "limits.failed_tasks": 1})
    rig.run()
    assert (api.reason(healthy)[0], f"Setting aside job {spoiled}" in caplog.text) == ("failed_tasks", True)
    rig.advance(1), rig.advance(1)
    assert Job.objects.get(id=spoiled).end_code == "internal_error"
