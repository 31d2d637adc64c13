"""Cancelling and retrying runs, and what retention leaves of them."""

import random

import pytest

from apps.jobs.models import Job
from apps.jobs.transitions.unit_of_work import unit_of_work
from tests.support.runs import NIGHTLY, step

DAY = 86400


def up_to_load(runs):
    runs.start(NIGHTLY, day="")
    runs.finish("extract", {"files": ["a", "b"]})
    runs.finish("clean", 1)
    runs.finish("clean", 2)


def attempts(runs):
    return {each["name"]: len(runs.api.attempts(each["job"])) for each in runs.run["steps"] if each["job"]}


def test_a_retry_reruns_only_what_failed(runs):
    up_to_load(runs)
    runs.fail("load")
    runs.finish("alert")
    job = runs.step("load")["job"]
    answer = runs.act("retry")
    assert (answer["state"], answer["retries"], answer["ended_at"]) == ("running", 1, None)
    runs.finish("load")
    assert (runs.run["state"], runs.step("load")["job"]) == ("succeeded", job)
    assert attempts(runs) == {"extract": 1, "clean": 2, "load": 2, "alert": 1}


def test_a_retry_reruns_only_the_failed_tasks_and_then_what_they_kept_from_running(runs):
    runs.start(NIGHTLY, day="")
    runs.finish("extract", {"files": ["a", "b", "c"]})
    runs.finish("clean", 1, 0)
    runs.finish("clean", 3, 2)
    runs.fail("clean", 1)
    runs.fail("alert")
    runs.act("retry")
    assert runs.worker.indexes == [1]
    assert runs.states == {"extract": "succeeded", "clean": "running", "load": "pending", "alert": "pending"}
    runs.finish("clean", 2)
    assert runs.job("load")["params"] == {"counts": [1, 2, 3]}
    runs.finish("load")
    assert (runs.run["state"], runs.states["alert"]) == ("succeeded", "skipped")


def test_a_retry_of_the_steps_job_carries_the_run_on(runs):
    runs.start([step("a"), step("b", "a"), step("c", "b")])
    runs.fail("a")
    runs.api.post(f"jobs/{runs.step('a')['job']}/retry/")
    runs.rig.run()
    assert (runs.run["state"], runs.states) == ("running", {"a": "running", "b": "pending", "c": "pending"})
    runs.finish("a")
    assert runs.states["b"] == "running"


@pytest.mark.parametrize("retried", ["runs/{run}", "jobs/{job}"])
def test_a_steps_time_leaves_out_the_wait_for_its_retry(runs, retried):
    run = runs.start([step("a")])
    runs.fail("a")
    runs.rig.advance(20)
    runs.api.post(f"{retried.format(run=run, job=runs.step('a')['job'])}/retry/")
    runs.rig.run()
    runs.finish("a")
    assert runs.step("a")["started_at"] == runs.step("a")["ended_at"] != runs.run["created_at"]


def test_a_step_can_be_retried_while_others_run(runs):
    runs.start([step("slow"), step("quick")])
    assert "none can be retried" in runs.api.refused(409, "POST", f"runs/{runs.id}/retry/")
    runs.fail("quick")
    runs.act("retry")
    assert attempts(runs) == {"slow": 1, "quick": 2}


def test_a_cancel_stops_the_jobs_and_starts_nothing_more(runs):
    runs.start([step("a"), step("b", "a"), step("tidy", "a:any")])
    answer = runs.act("cancel")
    assert (answer["state"], answer["stopping"], runs.job("a")["state"]) == ("cancelled", True, "cancelled")
    runs.confirm_stop("a")
    assert (set(runs.states.values()), runs.run["stopping"], Job.objects.count()) == ({"cancelled"}, False, 1)
    assert runs.act("cancel")["reason"]["message"].startswith("Cancelled by ")

    runs.act("retry")
    for name in ("a", "b", "tidy"):
        runs.finish(name)
    assert runs.run["state"] == "succeeded"
    runs.api.refused(409, "POST", f"runs/{runs.id}/cancel/")


def test_a_cancel_overtakes_a_step_whose_job_is_being_made(runs, monkeypatch):
    runs.start([step("a"), step("b", each="{{steps.a.result}}", params={"n": "{{item}}"})])
    monkeypatch.setattr("apps.scheduler.incremental._TIME_IN_A_PASS", 0.002)
    runs.worker.send(runs.worker.report(result=str(list(range(20_000)))))
    runs.rig.one_pass()
    monkeypatch.undo()
    runs.act("cancel")
    assert (runs.states, Job.objects.count()) == ({"a": "succeeded", "b": "cancelled"}, 1)


def test_a_cancel_that_comes_too_late_to_stop_anything_leaves_the_run_its_success(runs):
    runs.start([step("a")])
    with unit_of_work([runs.step("a")["job"]], runs.rig.now) as changes:
        [job] = changes.jobs.values()
        changes.end(job, "succeeded", "completed", "Done.")  # it is still stopping, so its run has not heard
    assert runs.act("cancel")["state"] == "succeeded"


def test_a_cancelled_job_is_no_failure(runs):
    runs.start([step("a"), step("b", "a"), step("alert", "b:failure"), step("tidy", "b:any")])
    runs.api.post(f"jobs/{runs.step('a')['job']}/cancel/")
    runs.rig.run()
    assert runs.states["tidy"] == "pending"  # until the program is gone
    runs.confirm_stop("a")
    runs.finish("tidy")
    assert runs.states == {"a": "cancelled", "b": "skipped", "alert": "skipped", "tidy": "succeeded"}
    assert (runs.run["state"], runs.run["reason"]["code"]) == ("cancelled", "step_cancelled")


def test_a_retry_with_latest_uses_the_workflow_as_it_is_now(runs):
    runs.start([step("a"), step("b", params={"n": "{{steps.a.result.cuont}}"}), step("old", "b")])
    runs.finish("a", {"count": 3})
    fixed = [step("a", priority=1), step("b", params={"n": "{{steps.a.result.count}}", "k": "{{params.k}}"})]
    parameters = {"k": {"type": "integer", "default": 4}}
    runs.api.patch("workflows/flow/", {"parameters": parameters, "steps": [*fixed, step("new", "b")]})
    runs.act("retry")
    assert runs.states == {"a": "succeeded", "b": "failed", "old": "skipped"}
    runs.act("retry", latest=True)
    assert runs.states == {"a": "succeeded", "b": "running", "new": "pending"}
    assert (runs.job("b")["params"], attempts(runs)["a"]) == ({"n": 3, "k": 4}, 1)


def test_a_retry_with_latest_runs_the_fixed_app_or_says_why_it_cannot(runs):
    up_to_load(runs)
    runs.fail("load")
    runs.finish("alert")
    runs.api.patch("apps/any/", {"function": "tasks:fixed", "parameters": {"other": {"type": "string"}}})
    assert "params.other" in runs.api.faults("POST", f"runs/{runs.id}/retry/", {"latest": True})
    assert (runs.run["state"], runs.run["retries"]) == ("failed", 0)

    runs.api.patch("apps/any/", {"parameters": {}})
    runs.act("retry", latest=True)
    assert [each.function.target for each in runs.worker.holds.values()] == ["tasks:fixed"]
    assert [runs.job(name)["version"] for name in ("extract", "clean", "load")] == [1, 1, 3]


def test_a_job_that_a_retry_has_replaced_stops_first_and_never_runs_again(runs):
    runs.start([step("load", params={"v": 1})])
    old = runs.step("load")["job"]
    runs.act("cancel")
    runs.api.patch("workflows/flow/", {"steps": [step("load", params={"v": 2})]})
    runs.act("retry", latest=True)
    assert (runs.worker.jobs, runs.step("load")["reason"]["code"]) == ([old], "dependency")
    runs.worker.fail(old)
    runs.finish("load")
    assert f"Retry run {runs.id}" in runs.api.refused(409, "POST", f"jobs/{old}/retry/")
    runs.api.post("jobs/actions/", {"action": "retry", "filter": {"app": "any"}})
    runs.rig.run()
    assert (runs.run["state"], runs.worker.jobs) == ("succeeded", [])


def test_a_run_can_be_retried_though_more_steps_failed_than_may_wait_in_their_queue(runs):
    runs.api.queue("small", max_pending=1)
    runs.start([step(name, queue="small") for name in "abc"])
    for name in "abc":
        runs.rig.advance(1)
        runs.fail(name)
    runs.api.patch("queues/small/", {"state": "closed"})
    assert "Queue small is closed" in runs.api.refused(409, "POST", f"runs/{runs.id}/retry/")
    runs.api.patch("queues/small/", {"state": "open"})
    runs.act("retry")
    assert set(runs.states.values()) == {"running"}


def test_a_run_succeeds_once_its_failed_step_is_taken_out(runs):
    runs.start([step("a"), step("b")])
    runs.finish("a")
    runs.fail("b")
    runs.api.patch("workflows/flow/", {"steps": [step("a")]})
    assert runs.act("retry", latest=True)["state"] == "succeeded"


def test_retention_keeps_what_a_run_still_needs(runs):
    runs.api.set_policy("global", {"history.retention": "1m"})
    runs.start([step("a"), step("b", "a"), step("c", "b", params={"x": "{{steps.a.result}}"})])
    runs.finish("a", 42)
    runs.rig.advance(90)
    runs.fail("b")
    runs.rig.jump(2 * DAY)
    runs.act("retry")
    runs.finish("b")
    assert runs.job("c")["params"] == {"x": 42}
    runs.finish("c")
    runs.rig.jump(DAY)
    assert (Job.objects.count(), runs.api.all("runs/")) == (0, [])


def test_a_failed_run_goes_after_a_week_at_the_soonest_and_its_jobs_follow(runs):
    runs.api.set_policy("global", {"history.retention": "1m"})
    runs.start([step("a")])
    runs.fail("a")
    runs.rig.jump(7 * DAY - 60)
    assert runs.job("a")["state"] == "failed"
    runs.rig.jump(120)
    runs.rig.jump(3600)
    assert (Job.objects.count(), runs.api.all("runs/")) == (0, [])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_whatever_happens_a_run_can_be_finished_and_no_success_is_repeated(runs, seed):
    chance = random.Random(seed)
    conditions = ["success"] * 4 + ["failure", "any"]
    steps = [
        step(f"s{n}", *(f"s{p}:{chance.choice(conditions)}" for p in range(n) if chance.random() < 0.35))
        for n in range(8)
    ]
    runs.start(steps)
    succeeded = []
    for turn in range(60):
        run, is_calm = runs.run, turn >= 15
        held = [each for each in run["steps"] if each["job"] in runs.worker.jobs]
        stray = set(runs.worker.jobs) - {each["job"] for each in held}
        assert held or stray or run["state"] != "running", "it is stuck"
        failed = [each for each in run["steps"] if each["state"] in ("failed", "cancelled")]
        draw = 1 if is_calm else chance.random()
        if run["state"] == "succeeded":
            break
        if stray:
            runs.worker.fail(min(stray))
        elif failed and (draw < 0.2 or not held):
            runs.act("retry", latest=chance.random() < 0.5)
        elif draw < 0.3 and (jobs := [each["job"] for each in failed if each["job"]]):
            runs.api.post(f"jobs/{chance.choice(jobs)}/retry/")
            runs.rig.run()
        elif draw < 0.4 and run["state"] == "running":
            runs.act("cancel")
        elif (one := chance.choice(held))["state"] != "running" or draw < 0.7:
            runs.fail(one["name"])
        else:
            runs.finish(one["name"])
            succeeded.append(one["name"])
        if chance.random() < 0.2:
            runs.rig.restart_scheduler()
    assert runs.run["state"] == "succeeded"
    assert sorted(succeeded) == [name for name, state in runs.states.items() if state == "succeeded"]
