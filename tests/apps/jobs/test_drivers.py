import pytest

from controlplane.core.outcomes import Outcome
from tests.support.client import Api

DRIVER = {"app": "hello"}
OPEN = {"app": "sum", "array": {"open": True}, "driver": DRIVER}


@pytest.fixture
def worker(rig, api):
    api.post("apps/", {"name": "sum", "command": ["sum", "{{n}}"], "parameters": {"n": {"type": "integer"}}})
    return rig.join("w", slots=4)


@pytest.mark.parametrize("shape", [{}, {"array": {"size": 1}}, {"service": {}}], ids=["single", "array", "service"])
def test_tasks_start_once_the_driver_is_ready_and_its_exit_0_leaves_them_running(rig, api, worker, shape):
    job = rig.submit(driver=DRIVER, **shape)
    assert (worker.indexes, api.state(job)) == ([-1], "running")
    assert api.reason(job)[1] == "Driver: Attempt 1 is running on w. Tasks start once it is ready."
    worker.ready()
    assert worker.indexes == [-1, 0]
    worker.finish(index=-1, result='"plan"')
    read = api.job(job)
    assert (read["state"], read["driver"]["state"], read["driver_result"]) == ("running", "succeeded", "plan")


def test_a_driver_adds_tasks_once_for_each_key_and_its_exit_closes_the_list(rig, api, worker):
    job = rig.submit(**OPEN)
    worker.ready()
    assert worker.add([{"n": 1}, {"n": "2"}, {"n": 9}], ["a", "b", "a"]).count == 2
    assert worker.add([{"n": 9}, {"n": 3}], ["b", "c"]).count == 1
    assert [held.argv[1] for held in worker.holds.values()][1:] == ["1", "2", "3"]
    for index in range(3):
        worker.finish(index=index)
    assert api.reason(job) == ("running", "3 tasks: 3 succeeded. The driver may add more.")
    worker.finish()
    assert (api.state(job), api.job(job)["array"]["open"]) == ("succeeded", False)


def test_a_request_that_arrives_twice_adds_once_and_gets_the_same_answer(rig, api, worker):
    job = rig.submit(**OPEN)
    assert [worker.add([{"n": 1}] * 600, serial=1000).count for _ in range(2)] == [600, 600]
    assert (api.counts(job), worker.indexes) == ({"pending": 600}, [-1])


def test_a_driver_that_adds_nothing_succeeds(rig, api, worker):
    job = rig.submit(**OPEN)
    worker.finish()
    assert api.reason(job) == ("completed", "There were no tasks to run.")


def test_a_refused_call_adds_nothing_and_says_why(rig, api, worker):
    job = rig.submit(**OPEN)
    worker.ready()
    assert 'Item 2, n: "x" is not a number.' in worker.add([{"n": 1}, {"n": "x"}], "ab").refusal
    assert worker.add([{"n": 1}], "a").count == 1
    assert "Only the driver" in worker.add([{"n": 1}], index=0).refusal
    api.post(f"jobs/{job}/cancel/")
    assert "has been stopped" in worker.add([{"n": 1}]).refusal


def test_a_closed_array_takes_no_more(rig, worker):
    rig.submit(array={"size": 1}, driver=DRIVER)
    assert "not open" in worker.add([{}]).refusal


def test_a_driver_is_retried_only_until_it_has_been_ready(rig, api, worker):
    job = rig.submit({"retry.local": 5, "backoff.base": 0}, array={"size": 9}, driver=DRIVER)
    worker.fail_to_start()
    worker.ready()
    worker.fail(index=-1)
    assert (api.reason(job)[0], api.counts(job)) == ("driver_failed", {"cancelled": 9})
    assert [a["decision"]["action"] for a in api.attempts(job)[:2]] == ["retry_local", "fail"]


def test_a_driver_that_never_comes_up_fails_the_job(rig, api, worker):
    job = rig.submit(**OPEN)
    worker.fail_to_start()
    assert api.reason(job)[0] == "driver_failed"


def test_a_retry_runs_the_driver_again_before_the_tasks_that_did_not_succeed(rig, api, worker):
    job = rig.submit(**OPEN)
    worker.ready()
    worker.add([{"n": 1}, {"n": 2}], "ab")
    worker.finish(index=0), worker.fail(index=1), worker.fail()
    api.post(f"jobs/{job}/retry/")
    rig.run()
    assert (worker.add([{"n": n} for n in (1, 2, 3)], "abc").count, worker.indexes) == (1, [-1])
    worker.finish()
    assert worker.indexes == [1, 2]


def test_a_finished_job_s_driver_on_a_dead_worker_is_marked_stopped(rig, api):
    dead = rig.join("dead")
    job = rig.submit({"attempt.lost_after": "1d"}, driver=DRIVER)
    dead.ready()
    dead.is_beating = False
    rig.join("alive").finish()
    assert (api.state(job), dead.orders[-1].stops) == ("succeeded", [1])
    rig.advance(30)
    assert api.outcomes(job) == [Outcome.STOPPED, Outcome.SUCCEEDED]


@pytest.mark.parametrize(("limit", "code", "drivers"), [(None, "workers_busy", 2), (3, "queue_limit", 1)])
def test_drivers_leave_half_of_the_room_to_tasks(rig, api, worker, limit, code, drivers):
    api.patch("queues/default/", {"max_running": limit})
    jobs = api.submit_many(4, **OPEN)
    rig.run()
    assert (worker.jobs, api.reason(jobs[-1])[0]) == (jobs[:drivers], code)


def test_a_token_that_is_held_to_an_app_cannot_run_another_as_a_driver(api, worker):
    assert "held to sum" in Api("submitter", apps=["sum"]).refused(403, "POST", "jobs/", OPEN)


@pytest.mark.parametrize(("size", "state", "running"), [(1, "succeeded", [-1]), (2, "running", [-1, 1])])
def test_a_retried_driver_counts_although_an_earlier_task_succeeded_meanwhile(rig, api, worker, size, state, running):
    job = rig.submit(array={"size": size}, driver=DRIVER)
    worker.ready()
    api.post(f"jobs/{job}/cancel/"), api.post(f"jobs/{job}/retry/")
    worker.finish(index=0)
    for _ in range(size):
        worker.finish(outcome=Outcome.STOPPED)
    worker.ready()
    assert (api.state(job), worker.indexes) == (state, running)
