import pytest

from apps.jobs.models import Task
from controlplane.core.outcomes import Outcome

AT_ONCE = {"backoff.base": 0}
RESIZE = {
    "name": "resize",
    "command": ["resize", "{{source}}", "{{width}}", "{{index}}/{{size}}"],
    "parameters": {"source": {"type": "string"}, "width": {"type": "integer", "default": 800}},
}


def drain(worker, failing=()):
    started = []
    while worker.holds:
        started.append(index := worker.indexes[0])
        worker.fail() if index in failing else worker.finish()
    return started


def test_each_task_gets_its_index_and_its_item_over_the_shared_parameters(rig, api):
    api.post("apps/", RESIZE)
    items = [{"source": f"{n}.png"} for n in range(1100)]
    items[501]["width"] = "7"
    worker = rig.join("w", slots=600)
    job = rig.submit(app="resize", params={"width": 5}, array={"items": items})
    assert [worker.holds[n + 1].argv[1:] for n in (0, 501, 599)] == [
        ["0.png", "5", "0/1100"],
        ["501.png", "7", "501/1100"],
        ["599.png", "5", "599/1100"],
    ]
    listed = api.tasks(job, "page_size=1000")
    assert [task["params"]["source"] for task in listed] == [item["source"] for item in items[:1000]]


def test_a_million_tasks_are_made_as_they_start_and_cancelled_without_being_made(rig, api):
    worker = rig.join("w", slots=4)
    job = rig.submit(array={"size": 1_000_000})
    assert (worker.indexes, Task.objects.count()) == ([0, 1, 2, 3], 5)
    worker.finish()
    assert api.counts(job) == {"succeeded": 1, "running": 4, "pending": 999_995}
    assert api.reason(job)[1].startswith("1,000,000 tasks: 4 running, 1 succeeded, 999,995 waiting. Waiting for a slot")
    api.post(f"jobs/{job}/cancel/")
    assert (api.counts(job), Task.objects.count()) == ({"succeeded": 1, "cancelled": 999_999}, 6)


def test_the_list_of_tasks_pages_both_ways_across_those_not_yet_made(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit(array={"size": 8})
    worker.fail(index=1)
    pages, link = [], f"/v1/jobs/{job}/tasks/?page_size=3"
    for direction in ("next", "next", "previous", "previous", "previous"):
        page = api.get(link.partition("/v1/")[2])
        pages.append([task["index"] for task in page["results"]])
        link = page[direction]
    assert (pages, link) == ([[0, 1, 2], [3, 4, 5], [6, 7], [3, 4, 5], [0, 1, 2]], None)
    assert [task["index"] for task in api.tasks(job, "state=failed,pending")] == [1, 3, 4, 5, 6, 7]
    assert [attempt["outcome"] for attempt in api.all(f"jobs/{job}/attempts/?task=1")] == ["exit"]


def test_max_running_holds_back_only_its_own_job_and_is_edited_live(rig, api):
    worker = rig.join("w", slots=6)
    job, other = rig.submit(AT_ONCE | {"retry.local": 1}, array={"size": 9, "max_running": 2}), rig.submit()
    worker.fail(job)
    assert (worker.jobs, worker.indexes) == ([job, other, job], [1, 0, 0])
    assert api.reason(job)[1].endswith("Its max_running is 2.")
    api.patch(f"jobs/{job}/", {"array": {"max_running": None}})
    rig.run()
    assert worker.jobs.count(job) == 5


@pytest.mark.parametrize(("ordering", "shares"), [("fifo", [6, 0, 0]), ("fair", [2, 2, 2])])
def test_arrays_share_a_queue_as_its_ordering_says(rig, api, ordering, shares):
    api.patch("queues/default/", {"ordering": ordering})
    jobs = api.submit_many(3, array={"size": 100})
    worker = rig.join("w", slots=6)
    for _ in range(7):
        assert [worker.jobs.count(job) for job in jobs] == shares
        worker.finish()


@pytest.mark.parametrize(
    ("tolerated", "ending"),
    [(1, ("failed", "failed_tasks")), (2, ("succeeded", "completed")), ("40%", ("succeeded", "completed"))],
)
def test_all_tasks_run_and_then_the_failures_are_weighed(rig, api, tolerated, ending):
    worker = rig.join("w")
    job = rig.submit(array={"size": 5, "tolerated_failures": tolerated})
    assert drain(worker, failing=(0, 3)) == [0, 1, 2, 3, 4]
    assert (api.state(job), *api.reason(job)) == (
        *ending,
        f"2 of 5 tasks failed, and tolerated_failures is {tolerated}.",
    )
    api.post(f"jobs/{job}/retry/")
    rig.run()
    assert (drain(worker), api.counts(job)) == ([0, 3], {"succeeded": 5})


def test_a_retry_after_a_cancel_runs_the_rest_and_waits_for_what_still_stops(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit(array={"size": 5})
    worker.finish(), worker.fail()
    api.post(f"jobs/{job}/cancel/")
    assert api.post(f"jobs/{job}/retry/")["counts"]["pending"] == 4
    worker.finish(outcome=Outcome.STOPPED), worker.finish(outcome=Outcome.STOPPED)
    assert (sorted(drain(worker)), api.state(job)) == ([1, 2, 3, 4], "succeeded")


def test_a_task_that_succeeds_as_its_job_ends_is_not_run_again(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit(array={"size": 3})
    api.post(f"jobs/{job}/cancel/")
    worker.finish()
    assert (api.state(job), api.counts(job)) == ("cancelled", {"succeeded": 1, "cancelled": 2})
    api.post(f"jobs/{job}/retry/")
    rig.run()
    assert (drain(worker), api.state(job)) == ([1, 2], "succeeded")


def test_the_launch_delay_spreads_an_array_and_run_now_skips_it_for_all(rig, api):
    worker = rig.join("w", slots=100)
    job = rig.submit({"launch.delay": 100}, array={"size": 100})
    rig.advance(50)
    assert 40 <= len(worker.holds) <= 51
    api.post(f"jobs/{job}/run-now/")
    rig.run()
    assert worker.indexes == list(range(100))


def test_an_array_waits_for_its_dependency_and_ends_its_dependants(rig, api):
    worker = rig.join("w", slots=4)
    parent = rig.submit()
    job = rig.submit(array={"size": 2}, depends_on=[{"job": parent}])
    child = rig.submit(depends_on=[{"job": job}])
    assert api.reason(job)[0] == "dependency"
    worker.finish(), worker.finish()
    assert worker.jobs == [job]
    worker.finish()
    assert worker.jobs == [child]


@pytest.mark.parametrize(
    ("fields", "field", "advice"),
    [
        ({"array": {}}, "array", "no tasks"),
        ({"array": {"size": 1_000_001}}, "array.size", "1,000,000 or less"),
        ({"array": {"size": 2, "items": [{"source": "a"}]}}, "array.size", "not both"),
        ({"array": {"items": [{"source": "a"}, {}]}}, "array.items.1.source", "required"),
        ({"array": {"items": [{"source": "-rf"}]}}, "array.items.0.source", "as an option"),
        ({"array": {"items": ["a"]}}, "array.items.0", "not an object"),
        ({"array": {"open": True}}, "array.open", "needs a driver"),
        ({"array": {"size": 1, "tolerated_failures": 0.05}}, "array.tolerated_failures", '"5%"'),
        ({"array": {"open": True}, "driver": {"app": "helo"}}, "driver.app", 'Did you mean "hello"'),
        ({"array": {"open": True}, "driver": {"app": "resize"}}, "driver.params.source", "required"),
        ({"array": {"items": [{"source": "a"}]}, "service": {}}, "service", "one kind"),
    ],
)
def test_a_bad_shape_is_refused_with_one_fault(api, fields, field, advice):
    api.post("apps/", RESIZE)
    [(found, detail)] = api.faults("POST", "jobs/", {"app": "resize"} | fields).items()
    assert (found, advice in detail) == (field, True), detail
