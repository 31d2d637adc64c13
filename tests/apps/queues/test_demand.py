import pytest

from tests.apps.monitoring.test_metrics import scrape


def load(api, queue="default"):
    found = api.get(f"queues/{queue}/")
    return found["tasks_waiting"], found["tasks_running"], found["slots_wanted"]


def test_a_running_array_counts_task_by_task_everywhere(rig, api, sign_in):
    worker = rig.join("w", slots=4)
    job = rig.submit({"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"}, array={"size": 5000})
    worker.finish(), worker.fail()
    assert load(api) == (4995, 4, 4998)
    names = ("queue_depth", "queue_running", "queue_slots_wanted")
    assert tuple(scrape(api)[name, "default"] for name in names) == load(api)
    assert "4,998" in sign_in("viewer").get("/queues/").text
    api.patch(f"jobs/{job}/", {"array": {"max_running": 10}})
    assert api.patch("queues/default/", api.get("queues/default/"))["slots_wanted"] == 10


@pytest.mark.parametrize(
    ("job", "waiting", "wanted"),
    [
        ({"requires": {"gpus": 1}}, 2, 2),
        ({"array": {"size": 100, "max_running": 7}}, 200, 14),
        ({"array": {"size": 100}, "driver": {"app": "hello"}}, 200, 2),
        ({"service": {"replicas": 3}}, 6, 6),
        ({"group": {"size": 4}}, 8, 8),
        ({"group": {"size": 4}, "driver": {"app": "hello"}}, 8, 10),
        ({"array": {"size": 5}, "not_before": "2031-01-01"}, 10, 0),
        ({"array": {"size": 5}, "concurrency": {"key": "k"}}, 10, 5),
    ],
)
def test_two_such_jobs_want(rig, api, job, waiting, wanted):
    rig.submit(**job), rig.submit(**job)
    assert load(api) == (waiting, 0, wanted)


def test_a_dependant_wants_nothing_and_a_launch_delay_lets_tasks_in_gradually(rig, api):
    rig.submit(depends_on=[{"job": rig.submit({"launch.delay": 100}, array={"size": 1000})}])
    rig.advance(50)
    assert 480 < load(api)[2] < 520
    rig.advance(50)
    assert load(api) == (1001, 0, 1000)


@pytest.mark.parametrize(
    ("path", "change", "wanted"),
    [
        ("queues/ml/", {}, [400, 300, 100]),
        ("queues/ml/", {"state": "paused"}, [0, 0, 0]),
        ("queues/ml.a/", {"state": "paused"}, [100, 0, 100]),
        ("queues/ml/", {"max_running": 8}, [8, 6, 2]),
        ("queues/ml.a/", {"rate_limit": "1/s"}, [160, 60, 100]),
        ("apps/hello/", {"rate_limit": "4/m"}, [4, 3, 1]),
    ],
)
def test_limits_cap_what_is_wanted(rig, api, path, change, wanted):
    for queue, size in (("ml.a", 300), ("ml.b", 100)):
        api.queue(queue), api.submit(queue=queue, array={"size": size})
    api.patch(path, change)
    assert [queue["slots_wanted"] for queue in api.all("queues/")[1:]] == wanted
