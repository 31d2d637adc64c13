import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext


@pytest.fixture
def named(rig, api):
    for queue in ("etl.nightly", "etl2"):
        api.queue(queue)
    api.post("apps/", {"name": "other", "command": ["true"]})
    worker = rig.join("w")
    rig.submit(name="done", queue="etl.nightly", tags=["a,b"])
    worker.finish()
    rig.submit({"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"}, name="resting", queue="etl")
    worker.fail()
    rig.advance(60)
    rig.submit(name="running", queue="etl2", app="other")
    rig.submit(name="queued")
    rig.submit(name="stuck", requires={"gpus": 1})
    return lambda query: sorted(job["name"] for job in api.all(f"jobs/?{query}"))


def test_each_filter_selects(named):
    expected = {
        "state=backoff": "resting",
        "state=running,succeeded": "done running",
        "state=&queue=etl": "done resting",
        "queue=etl&state=succeeded": "done",
        "app=other": "running",
        "worker=w": "done resting running",
        "tag=a,b": "done",
        "reason=completed": "done",
        "reason=retry_backoff": "resting",
        "reason=running": "running",
        "reason=workers_busy": "queued",
        "reason=no_matching_worker": "stuck",
        "reason=queue_paused": "",
        "until=2030-01-01T00:00:30Z": "done resting",
        "since=2030-01-01T02:00:30+02:00": "queued running stuck",
    }
    assert {query: " ".join(named(query)) for query in expected} == expected


def test_bad_filters_are_named(api):
    assert set(api.faults("GET", "jobs/?state=done&stat=x&since=today&tag=%00")) == {"state", "stat", "since", "tag"}


@pytest.mark.parametrize("path", ["/api/v1/jobs/", "/jobs/"])
def test_the_list_s_queries_do_not_grow_with_its_rows(named, api, sign_in, path):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert browser.get(path).status_code == 200
        return len(captured)

    browser = sign_in("viewer")
    parent = api.submit()
    api.submit(depends_on=[{"job": parent}])
    few = queries()
    for n in range(15):
        api.submit(requires={"memory": n + 1}, depends_on=[{"job": parent}] * (n % 2))
    assert queries() == few
