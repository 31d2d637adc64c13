import pytest

from apps.scheduler import dispatch, parking

REQUIRED = {"sandbox.required": True}


@pytest.mark.parametrize(
    ("scope", "values", "why"),
    [
        ("queue:default", REQUIRED, "queue:default sets sandbox.required"),
        ("app:hello", REQUIRED, "app:hello sets sandbox.required"),
        ("app:hello", {"sandbox.network": False}, "app:hello turns sandbox.network off"),
    ],
)
def test_a_job_that_needs_a_sandbox_waits_for_a_worker_with_one(rig, api, scope, values, why):
    job = rig.submit()
    api.set_policy(scope, values)
    plain = rig.join("plain")
    message = f"Needs a sandbox, because {why}; plain has none. Start a worker with --sandbox."
    assert (api.reason(job), plain.jobs) == (("no_matching_worker", message), [])
    [assignment] = rig.join("boxed", sandbox=True).holds.values()
    assert assignment.terms.network == values.get("sandbox.network", True)
    assert {worker["name"]: worker["sandbox"] for worker in api.all("workers/")} == {"plain": False, "boxed": True}


def test_the_reason_counts_only_the_workers_with_a_sandbox(rig, api):
    api.set_policy("global", REQUIRED)
    rig.join("plain", labels={"disk": "ssd"})
    rig.join("boxed", sandbox=True)
    job = rig.submit(requires={"labels": {"disk": "ssd"}})
    assert api.reason(job)[1] == "Needs disk=ssd; the only worker with a sandbox does not have it."


def test_an_app_may_opt_out_unless_that_is_locked_and_a_job_never_may(rig, api):
    worker = rig.join("plain", slots=2)
    api.set_policy("app:hello", {"sandbox.required": False})
    api.set_policy("global", REQUIRED)
    api.set_policy("queue:default", {}, locked=["sandbox.required"])
    job = rig.submit()
    assert worker.jobs == []
    assert "no say" in api.refused(400, "POST", "jobs/", {"app": "hello", "policy": {"sandbox.network": True}})
    api.set_policy("queue:default", {}, locked=[])
    rig.run()
    assert worker.jobs == [job]


@pytest.mark.parametrize("strict", ["default", "other"])
def test_a_reput_is_held_to_both_its_queues(rig, api, strict):
    api.queue("other")
    api.set_policy(f"queue:{strict}", {"sandbox.network": False})
    first, plain = rig.join("first", queues=("default",), sandbox=True), rig.join("plain", queues=("other",), cpus=1)
    job = rig.submit({"retry.reput": 1, "retry.reput_queues": ["other"], "backoff.base": 0})
    first.fail(job)
    api.patch("apps/hello/", {"requires": {"cpus": 1}})  # new needs must not make it forget its first queue
    api.post(f"jobs/{job}/use-latest/")
    rig.run()
    assert (plain.jobs, f"queue:{strict} turns" in api.reason(job)[1]) == ([], True)
    assert [each.terms.network for each in rig.join("boxed", sandbox=True, cpus=1).holds.values()] == [False]


def test_a_group_s_members_are_held_to_their_own_app(rig, api):
    api.post("apps/", {"name": "driver", "command": ["true"]})
    api.set_policy("app:hello", REQUIRED)
    plain = rig.join("plain", slots=9)
    job = rig.submit(group={"size": 2}, driver={"app": "driver"})
    assert (plain.jobs, "Needs a sandbox" in api.reason(job)[1]) == ([], True)
    rig.join("boxed", slots=2, sandbox=True)
    assert {attempt["worker"] for attempt in api.attempts(job) if attempt["task_index"] >= 0} == {"boxed"}


def test_parked_jobs_start_when_the_requirement_is_lifted(rig, api, monkeypatch):
    monkeypatch.setattr(parking, "MOST_UNPLACEABLE", 0)
    worker = rig.join("plain")
    api.set_policy("global", REQUIRED)
    job = rig.submit()
    rig.advance(1)
    api.set_policy("global", {"sandbox.required": False})
    rig.run()
    assert worker.jobs == [job]


def test_an_edit_in_the_middle_of_a_pass_holds_for_what_that_pass_would_start(rig, api, monkeypatch):
    worker, load = rig.join("plain"), dispatch.load_cluster

    def load_then_edit(*arguments):
        monkeypatch.setattr(dispatch, "load_cluster", load)
        snapshot = load(*arguments)
        api.set_policy("global", REQUIRED)
        return snapshot

    monkeypatch.setattr(dispatch, "load_cluster", load_then_edit)
    job = rig.submit()
    assert (worker.jobs, api.reason(job)[0]) == ([], "no_matching_worker")


def test_an_app_s_mounts_are_checked_and_reach_the_worker(rig, api):
    worker = rig.join("boxed", sandbox=True)
    api.patch("apps/hello/", {"mounts": ["/data//in/:ro", "/data/out:rw"]})
    rig.submit()
    assert [each.mounts for each in worker.holds.values()] == [["/data/in", "/data/out:rw"]]
    faults = api.faults("PATCH", "apps/hello/", {"mounts": ["data", "/a:/b", "/a/..", "/proc/1", "/a:w"]})
    assert list(faults) == [f"mounts.{position}" for position in range(5)]
