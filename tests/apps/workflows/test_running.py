import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.jobs.models import Job, RunNotice
from apps.webhooks.models import Delivery, Webhook
from apps.workflows.models import Step
from tests.support.runs import NIGHTLY, step


def test_results_flow_through_a_fan_out_in_the_order_of_the_items(runs):
    runs.start(NIGHTLY, day="2030-01-01")
    assert runs.states == {"extract": "running", "clean": "pending", "load": "pending", "alert": "pending"}
    assert runs.job("extract")["params"] == {"day": "2030-01-01"}
    assert runs.step("load")["reason"] == {"code": "dependency", "message": "It waits for step clean."}

    runs.finish("extract", {"files": ["a", "b", "c"]})
    assert [task["params"] for task in runs.api.tasks(runs.step("clean")["job"])] == [{"file": x} for x in "abc"]
    for index in (2, 0, 1):
        runs.finish("clean", index * 10, index)
    assert runs.job("load")["params"] == {"counts": [0, 10, 20]}

    runs.finish("load", "done")
    run = runs.run
    assert (run["state"], run["reason"]["message"]) == ("succeeded", "3 of 4 steps succeeded, 1 skipped.")
    assert [each["result"] for each in run["steps"]] == [{"files": ["a", "b", "c"]}, [0, 10, 20], "done", None]
    assert runs.step("alert")["reason"]["message"] == "It runs on the failure of step load, which succeeded."
    assert not RunNotice.objects.exists()


def test_a_steps_job_is_an_ordinary_one_that_names_its_run(runs):
    runs.api.queue("etl")
    fields = {"queue": "etl", "priority": "{{params.rank}}", "tags": ["run-{{run.id}}"], "policy": {"retry.reput": 2}}
    run = runs.start([step("only", **fields)], rank=7)
    job = runs.job("only")
    assert (job["name"], job["run"], job["queue"], job["priority"]) == ("only", run, "etl", 7)
    assert (job["tags"], job["policy"], job["owner"]) == ([f"run-{run}"], {"retry.reput": 2}, runs.run["owner"])
    runs.api.submit()
    assert [each["id"] for each in runs.api.all(f"jobs/?run={run}")] == [job["id"]]


def test_an_empty_list_makes_an_array_that_succeeds_at_once(runs):
    runs.start(NIGHTLY, day="")
    runs.finish("extract", {"files": []})
    assert (runs.step("clean")["state"], runs.step("clean")["result"]) == ("succeeded", [])
    assert runs.job("load")["params"] == {"counts": []}


def test_on_failure_fires_when_an_earlier_failure_kept_its_step_from_running(runs):
    told = {"why": "{{steps.extract.reason}}", "load": "{{steps.load.state}}", "got": "{{steps.load.result}}"}
    runs.start([*NIGHTLY[:3], step("alert", "load:failure", "extract:any", params=told)], day="")
    runs.fail("extract")
    assert runs.states == {"extract": "failed", "clean": "skipped", "load": "skipped", "alert": "running"}
    why = runs.job("extract")["reason"]["message"]
    assert runs.job("alert")["params"] == {"why": why, "load": "skipped", "got": None}
    assert "Step extract failed." in runs.run["reason"]["message"]
    runs.finish("alert")
    assert (runs.run["state"], runs.run["reason"]["message"]) == ("failed", f"Step extract failed. {why}")


@pytest.mark.parametrize(
    ("result", "told"),
    [
        ({"file": []}, 'each: {{steps.extract.result.files}} leads nowhere: steps.extract.result has no "files".'),
        (None, 'steps.extract.result is null, which has no "files".'),
        ({"files": 3}, "each: {{steps.extract.result.files}} is 3, which is not a list."),
        ({"files": [0] * 100_001}, "The list has 100,001 items. The limit is 100,000."),
    ],
)
def test_a_result_that_does_not_fit_fails_the_step_that_refers_to_it(runs, result, told):
    runs.start(NIGHTLY, day="")
    runs.finish("extract", result)
    assert runs.states == {"extract": "succeeded", "clean": "failed", "load": "skipped", "alert": "running"}
    assert told in runs.step("clean")["reason"]["message"]


def test_values_are_checked_against_the_apps_parameters(runs):
    parameters = {"n": {"type": "integer", "max": 5}, "path": {"type": "string", "default": "x"}}
    runs.api.post("apps/", {"name": "typed", "command": ["cat", "{{path}}"], "parameters": parameters})
    runs.start(
        [
            step("first"),
            step("one", app="typed", params={"n": 1, "path": "{{steps.first.result.path}}"}),
            step("many", app="typed", each="{{steps.first.result.items}}", params="{{item}}"),
        ]
    )
    runs.finish("first", {"path": "--help", "items": [{"n": 1}, {"n": 6}]})
    assert 'params.path: "--help" begins with "-"' in runs.step("one")["reason"]["message"]
    assert "each.1.params.n: 6 is too large." in runs.step("many")["reason"]["message"]
    assert runs.run["reason"]["message"].startswith("Step one failed, as did 1 more.")


def test_a_result_is_never_expanded_again(runs):
    runs.start([step("a"), step("b", params={"x": "{{steps.a.result}}", "y": "<{{steps.a.result}}>"})])
    runs.finish("a", "{{run.id}}")
    assert runs.job("b")["params"] == {"x": "{{run.id}}", "y": "<{{run.id}}>"}


def test_a_function_takes_more_gathered_results_than_a_program(runs):
    runs.api.post("apps/", {"name": "program", "command": ["true"], "parameters": {"x": {"type": "object"}}})
    params = {"x": "{{steps.a.result}}"}
    runs.start([step("a"), step("function", params=params), step("program", app="program", params=params)])
    runs.finish("a", "x" * 500_000)
    assert len(runs.job("function")["params"]["x"]) == 500_000
    assert "The limit is 64 KiB for a task." in runs.step("program")["reason"]["message"]


def test_a_step_cannot_multiply_a_result_without_bound(runs):
    runs.start([step("a"), step("b", each=list(range(1000)), params={"x": "{{item}} {{steps.a.result}}"})])
    runs.finish("a", "x" * 50_000)
    assert "the step's values pass 10 MiB" in runs.step("b")["reason"]["message"]


def test_results_that_would_swell_the_answer_are_left_to_their_jobs(runs):
    runs.start([step(f"s{number}") for number in range(6)])
    for number in range(6):
        runs.finish(f"s{number}", "x" * (1_000_000 if number < 5 else 1))
    assert sorted(each["result_omitted"] for each in runs.run["steps"]) == [False] * 5 + [True]
    assert runs.step("s5")["result"] == "x"


def test_a_step_shows_why_its_job_waits(runs):
    runs.start([step("gpu", requires={"gpus": 1})])
    assert (runs.step("gpu")["state"], runs.step("gpu")["reason"]) == ("pending", runs.job("gpu")["reason"])
    assert runs.job("gpu")["reason"]["message"] in runs.run["reason"]["message"]


def test_a_step_waits_for_room_in_a_full_queue_and_fails_at_a_closed_one(runs):
    runs.api.queue("small", max_pending=1, state="paused")
    runs.api.queue("shut")
    runs.start([step("a", queue="small"), step("b", queue="small"), step("gate"), step("c", "gate", queue="shut")])
    runs.api.patch("queues/shut/", {"state": "closed"})
    runs.finish("gate")
    assert [runs.step(name)["reason"]["code"] for name in "bc"] == ["queue_full", "queue_closed"]
    runs.api.patch("queues/small/", {"state": "open"})
    runs.rig.run()
    runs.rig.advance(1)
    assert runs.states["b"] == "running"


def test_an_edit_or_deletion_of_the_workflow_does_not_reach_a_run(runs):
    runs.start([step("a"), step("b", "a", params={"v": 1})])
    runs.api.patch("workflows/flow/", {"steps": [step("z")]})
    runs.api.call("DELETE", "workflows/flow/")
    runs.finish("a")
    assert runs.job("b")["params"] == {"v": 1}


def test_a_new_scheduler_takes_up_a_half_made_step_and_makes_one_job(runs, monkeypatch):
    runs.start([step("a"), step("b", each="{{steps.a.result}}", params={"n": "{{item}}"})])
    monkeypatch.setattr("apps.scheduler.incremental._TIME_IN_A_PASS", 0.002)
    runs.worker.send(runs.worker.report(result=str(list(range(20_000)))))
    runs.rig.one_pass()
    runs.rig.one_pass()
    assert runs.step("b")["reason"]["code"] == "starting"
    monkeypatch.undo()
    runs.rig.restart_scheduler()
    runs.rig.run()
    assert list(Job.objects.filter(name="b").values_list("size", flat=True)) == [20_000]


def test_a_step_that_raises_fails_alone(runs):
    runs.start([step("gate"), step("bad", "gate", each=[1]), step("good", "gate")])
    Step.objects.filter(name="bad").update(spec={"app": "any", "each": [1], "array": 5})
    runs.finish("gate")
    assert (runs.step("bad")["reason"]["code"], runs.states["good"]) == ("internal_error", "running")


def test_a_run_whose_rows_raise_ends_and_holds_up_no_other(runs):
    broken = runs.start([step("a"), step("b", "a")])
    Step.objects.filter(name="a").update(followers=["missing"])
    first = runs.step("a")["job"]
    runs.start([step("c"), step("d", "c")], "other")
    runs.worker.send(runs.worker.report(first), runs.worker.report(runs.step("c")["job"]))
    runs.rig.run()
    assert runs.states["d"] == "running"
    assert runs.api.get(f"runs/{broken}/")["reason"]["code"] == "internal_error"


def test_each_end_of_a_run_is_one_webhook_event(runs):
    Webhook.objects.create(url="https://example.com/", events=["run.succeeded", "run.failed", "run.cancelled"])
    run = runs.start([step("a")])
    runs.fail("a")
    runs.act("retry")
    runs.act("cancel")
    runs.confirm_stop("a")
    runs.act("retry")
    runs.finish("a")
    sent = [each.payload for each in Delivery.objects.order_by("id")]
    assert [each["type"] for each in sent] == ["run.failed", "run.cancelled", "run.succeeded"]
    assert (sent[0]["data"]["id"], sent[0]["data"]["reason"]["code"]) == (run, "step_failed")


def test_a_step_and_a_look_at_the_run_take_the_same_queries_in_a_long_run(runs):
    counted = []
    for name, size in (("short", 5), ("long", 200)):
        runs.start([step("s0"), *(step(f"s{n}", f"s{n - 1}") for n in range(1, size))], name)
        job = runs.step("s0")["job"]
        with CaptureQueriesContext(connection) as queries:
            runs.worker.finish(job)
            assert runs.states["s1"] == "running"
        counted.append(sum("workflows_" in query["sql"] for query in queries))
    assert counted[0] == counted[1]
