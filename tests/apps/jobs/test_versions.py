import pytest
from django.db.models import Q
from django.utils import timezone

from apps.jobs.models import Job, Task
from apps.jobs.services.versions import move_to_latest
from apps.jobs.transitions import control
from apps.jobs.transitions.unit_of_work import unit_of_work
from controlplane.core.outcomes import Outcome
from tests.support.client import Api
from tests.support.projects import ADD, job_from, join_celery

LATEST = {"latest": True}
FIXED = {"command": ["echo", "fixed"]}
GPU = {"requires": {"labels": {"gpu": "yes"}}}


def integer(**more):
    return {"type": "integer"} | more


def change(api, app="hello", **fields):
    api.patch(f"apps/{app}/", fields)


def commands(worker):
    return [" ".join(each.argv) for each in worker.holds.values()]


def outdated(api, wanted="true"):
    return [job["id"] for job in api.all(f"jobs/?outdated={wanted}")]


def test_a_retry_keeps_its_version_unless_it_asks_for_the_latest(rig, api):
    worker, job = rig.join("w"), rig.submit()
    worker.fail(), change(api, **FIXED)
    assert api.post(f"jobs/{job}/retry/")["version"] == 1
    rig.run()
    assert commands(worker) == ["echo hello"]
    worker.fail()
    assert api.post(f"jobs/{job}/retry/", LATEST)["version"] == 2
    rig.run()
    assert commands(worker) == ["echo fixed"]
    assert [attempt["version"] for attempt in api.attempts(job)] == [1, 1, 2]
    [moved] = api.events(job, "version")
    assert moved["message"] == "admin moved it from version 1 to version 2 of hello."


def test_what_the_app_filled_in_follows_and_what_was_given_stays(api):
    def define(value, *names):
        requires = {"cpus": value, "gpus": value, "labels": {name: str(value) for name in names}}
        change(api, parameters={name: integer(default=value) for name in names}, requires=requires)

    define(1, "given", "alike", "left", "gone")
    requires = {"cpus": 1, "labels": {"alike": "1", "given": "2"}}
    job = api.submit(params={"given": 2, "alike": 1}, requires=requires)
    for value in (2, 3):  # on the way, the app's value equals the given one
        define(value, "given", "alike", "left", "new")
        moved = api.post(f"jobs/{job}/use-latest/")
    assert moved["params"] == {"given": 2, "alike": 1, "left": 3, "new": 3}
    assert moved["requires"] == {"cpus": 1, "gpus": 3, "labels": {"given": "2", "alike": "1", "left": "3", "new": "3"}}


@pytest.mark.parametrize(
    ("parameters", "field", "fault"),
    [
        ({"n": integer(max=3)}, "params.n", "5 is too"),
        ({"n": integer(), "m": integer()}, "params.m", "is required"),
        ({}, "params.n", "no such parameter"),
    ],
)
def test_params_that_no_longer_fit_are_named_and_nothing_changes(api, parameters, field, fault):
    change(api, parameters={"n": integer()})
    job = api.submit(params={"n": 5})
    before = api.post(f"jobs/{job}/cancel/")
    change(api, parameters=parameters)
    told = api.faults("POST", f"jobs/{job}/retry/", LATEST)[field]
    assert (fault in told, told.endswith(f"Job {job} does not fit version 3 of hello.")) == (True, True)
    assert api.job(job) == before


def test_an_array_s_items_are_checked_and_converted_except_where_they_succeeded(rig, api):
    change(api, command=["echo", "{{n}}"], parameters={"n": integer()})
    worker, job = rig.join("w"), rig.submit(array={"items": [{"n": n} for n in (9, 1, 2, 3, 4)]})
    worker.finish(), worker.fail()
    api.post(f"jobs/{job}/cancel/"), worker.finish(outcome=Outcome.STOPPED)
    change(api, parameters={"n": integer(min=2)})
    assert list(api.faults("POST", f"jobs/{job}/retry/", LATEST)) == ["array.items.1.n"]
    change(api, parameters={"n": integer(max=3)})
    assert list(api.faults("POST", f"jobs/{job}/retry/", LATEST)) == ["array.items.4.n"]
    change(api, command=["say", "{{n}}", "{{m}}"], parameters={"n": {"type": "string"}, "m": integer(default=7)})
    api.post(f"jobs/{job}/retry/", LATEST)
    assert [task["params"]["n"] for task in api.tasks(job)] == [9, "1", "2", "3", "4"]
    worker.is_beating = False
    other = rig.join("other", slots=9)
    assert sorted(commands(worker) + commands(other)) == [f"say {n} 7" for n in (1, 2, 3, 4)]


@pytest.mark.parametrize("way", ["use-latest", "retry", "before a retry"])
@pytest.mark.parametrize("shape", [{}, {"array": {"size": 2}}, {"group": {"size": 2}}, {"service": {"replicas": 2}}])
def test_what_a_worker_must_offer_follows_the_move(rig, api, shape, way):
    job = rig.submit(**shape)
    change(api, function="a.b:c", **GPU)
    if way != "use-latest":
        api.post(f"jobs/{job}/cancel/")
    if way == "before a retry":
        with unit_of_work([job], timezone.now()) as changes:
            assert [move_to_latest(changes, changes.jobs[job], "ada") for _ in range(2)] == [True, False]
            control.retry(changes, changes.jobs[job], "ada")
    else:
        api.post(f"jobs/{job}/{way}/", LATEST)
    unfit = [rig.join("old", slots=2, labels={"gpu": "yes"}), rig.join("plain", slots=2, runs=("function",))]
    fit = rig.join("fit", slots=2, labels={"gpu": "yes"}, runs=("function",))
    assert [worker.jobs for worker in unfit] == [[], []]
    assert [each.function.target for each in fit.holds.values()] == ["a.b:c"] * (2 if shape else 1)


def test_the_many_tasks_of_a_large_job_change_lanes_together(rig, api, monkeypatch):
    monkeypatch.setattr("apps.jobs.transitions.versions.ROWS_AT_ONCE", 2)
    worker, job = rig.join("w", slots=4), rig.submit(array={"size": 6})
    api.post(f"jobs/{job}/cancel/")
    for _ in range(4):
        worker.finish(outcome=Outcome.STOPPED)
    change(api, **GPU), api.post(f"jobs/{job}/retry/", LATEST), rig.run()
    assert all(task.lane == task.as_lane().key for task in Task.objects.filter(job=job))
    assert (worker.jobs, len(rig.join("gpu", slots=9, labels={"gpu": "yes"}).jobs)) == ([], 6)


def test_a_job_in_backoff_keeps_its_wait_and_its_new_memory_outlasts_a_policy_edit(rig, api):
    change(api, requires={"memory": "1GiB"})
    worker = rig.join("w", memory=2**33)
    job = rig.submit({"retry.local": 1, "backoff.base": "1m", "backoff.jitter": "none"})
    worker.fail(), change(api, requires={"memory": "2GiB"})
    assert api.post(f"jobs/{job}/use-latest/")["state"] == "backoff"
    api.set_policy(f"job:{job}", {"backoff.base": 0}), rig.run()
    assert [each.memory for each in worker.holds.values()] == [2**31]


def test_a_driver_moves_with_its_job(rig, api):
    api.post("apps/", {"name": "lead", "command": ["lead"]})
    job = api.submit(array={"open": True}, driver={"app": "lead"})
    change(api, "lead", command=["lead", "{{n}}"], parameters={"n": integer()})
    assert (outdated(api), list(api.faults("POST", f"jobs/{job}/use-latest/"))) == ([job], ["driver.params.n"])
    change(api, "lead", parameters={"n": integer(default=4)}, **GPU)
    moved = api.post(f"jobs/{job}/use-latest/")
    assert (moved["version"], moved["driver"]["version"], outdated(api)) == (1, 3, [])
    assert (commands(rig.join("plain")), commands(rig.join("gpu", labels={"gpu": "yes"}))) == ([], ["lead 4"])
    assert api.attempts(job)[0]["version"] == 3


def test_only_a_waiting_job_is_moved_and_only_by_its_owner_or_an_operator(rig, api):
    worker, job = rig.join("w"), rig.submit()
    change(api, **FIXED)
    assert "operator" in Api("submitter").refused(403, "POST", f"jobs/{job}/use-latest/")
    assert "is running" in api.refused(409, "POST", f"jobs/{job}/use-latest/")
    worker.fail()
    assert "Retry it with the latest" in api.refused(409, "POST", f"jobs/{job}/use-latest/")
    assert list(api.faults("POST", f"jobs/{job}/retry/", {"latest": "perhaps", "lates": True})) == ["lates", "latest"]


def test_a_job_is_outdated_only_if_it_would_run_differently(api):
    job, ad_hoc = api.submit(), api.post("jobs/run/", {"command": ["true"]})["id"]
    api.post("jobs/run/", {"function": "a.b:c"})
    change(api, description="New.", rate_limit="1/s")
    assert outdated(api) == []
    change(api, **FIXED)
    assert (outdated(api), len(outdated(api, "false"))) == ([job], 2)
    api.post("apps/hello/versions/1/restore/")
    assert (outdated(api), api.post(f"jobs/{ad_hoc}/use-latest/")["version"]) == ([], None)


def test_stored_params_may_be_large_unless_a_program_would_get_them(api):
    change(api, function="a.b:c")
    job = api.submit()
    Job.objects.update(params={"text": "x" * 500_000})
    change(api, parameters={"text": {"type": "string"}, "n": integer(default=1)})
    assert api.post(f"jobs/{job}/use-latest/")["params"]["n"] == 1
    change(api, **FIXED)
    assert "64 KiB" in api.faults("POST", f"jobs/{job}/use-latest/")["params"]


def test_a_celery_message_keeps_its_broker_and_its_task(rig, api):
    worker = join_celery(rig)
    job = job_from(worker)
    worker.fail(), change(api, ADD, env={"MODE": "new"})
    assert api.post(f"jobs/{job}/retry/", LATEST)["params"] == {}
    rig.run()
    assert [each.env["MODE"] for each in worker.holds.values()] == ["new"]
    worker.fail(), change(api, ADD, **FIXED)
    assert "no longer runs" in api.faults("POST", f"jobs/{job}/retry/", LATEST)["latest"]


@pytest.mark.parametrize("rows_at_once", [1, 2000])
@pytest.mark.parametrize("wanted", [{"action": "use-latest"}, {"action": "retry", "latest": True}])
def test_a_bulk_action_skips_the_jobs_that_do_not_fit(rig, api, monkeypatch, wanted, rows_at_once):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._MANY_ITEMS", Q(has_items=True, size__gt=rows_at_once))
    change(api, parameters={"n": integer()})
    jobs = [api.submit(params={"n": n}) for n in (1, 9)]
    jobs += [api.submit(array={"items": [{"n": 1}, {"n": n}]}) for n in (1, 9)]
    if "latest" in wanted:
        api.post("jobs/actions/", {"action": "cancel", "filter": {}})
    change(api, parameters={"n": integer(max=5)})
    started = api.post("jobs/actions/", wanted | {"filter": {"outdated": True}})
    rig.run()
    action = api.get(f"jobs/actions/{started['id']}/")
    assert (action["done"], action["skipped"], "9 is too" in action["first_refusal"]) == (2, 2, True)
    assert [api.job(job)["version"] for job in jobs] == [3, 2, 3, 2]
    assert [api.state(job) for job in jobs] == ["pending", "cancelled" if "latest" in wanted else "pending"] * 2


def test_failures_are_split_by_version_and_a_cause_is_retried_with_the_latest(rig, api):
    worker, jobs = rig.join("w"), []
    for fields in ({}, {}, {"env": {"A": "1"}}):
        change(api, **fields), jobs.append(rig.submit({"retry.local": 1, "backoff.base": 0}))
        worker.fail(), worker.fail()
    change(api, **FIXED), rig.advance(6)
    [cause] = api.all("failures/")
    assert (cause["versions"], cause["latest_version"]) == ([{"number": 2, "count": 2}, {"number": 1, "count": 4}], 3)
    assert [[each["count"] for each in api.all(f"failures/?version={n}")] for n in (1, 2, 3)] == [[4], [2], []]
    assert api.get("failures/retries/?version=2")["retries"][0]["in_place"]["tried"] == 1
    assert api.post(f"failures/{cause['id']}/retry/?version=1", LATEST)["done"] == 2
    assert [api.job(job)["version"] for job in jobs] == [3, 3, 2]
