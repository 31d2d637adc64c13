from apps.jobs.queries import backlog
from controlplane.core.outcomes import Outcome

STEADY = {"backoff.jitter": "none", "backoff.curve": "fixed", "backoff.base": 5}


def test_a_replica_that_exits_with_zero_has_failed_and_returns_under_its_index(rig, api):
    worker = rig.join("w", slots=3)
    job = rig.submit(STEADY, service={"replicas": 2})
    worker.finish(index=0, exit_code=0)
    first = api.attempts(job)[0]
    assert (first["outcome"], first["exit_code"], first["decision"]["action"]) == ("exit", 0, "restart")
    assert api.counts(job) == {"running": 1, "backoff": 1}
    rig.advance(5)
    assert worker.indexes == [1, 0]


def test_rescaling_stops_the_highest_and_brings_them_back(rig, api):
    worker = rig.join("w", slots=5)
    job = rig.submit(service={"replicas": 3})
    assert api.patch(f"jobs/{job}/", {"service": {"replicas": 1}})["service"] == {"replicas": 1}
    rig.run()
    assert sorted(worker.orders[-1].stops) == [2, 3]
    worker.finish(index=1, outcome=Outcome.STOPPED)
    assert (worker.indexes, api.counts(job), len(api.tasks(job))) == ([0, 2], {"running": 1}, 1)

    api.patch(f"jobs/{job}/", {"service": {"replicas": 4}})
    rig.run()
    assert worker.indexes == [0, 2, 1, 3]
    worker.finish(index=2, outcome=Outcome.STOPPED)
    assert (worker.indexes, api.counts(job)) == ([0, 1, 3, 2], {"running": 4})
    assert [budget["used"] for budget in api.job(job)["budgets"]] == [0, 0, 0]


def test_only_a_service_has_replicas(api):
    assert "is no service" in api.faults("PATCH", f"jobs/{api.submit()}/", {"service": {"replicas": 2}})["service"]


def test_a_rule_may_end_a_replica_and_the_last_one_ends_the_job(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit({"retry.rules": [{"exit_codes": [1], "action": "fail"}]}, service={"replicas": 2})
    worker.fail()
    assert api.state(job) == "running"
    worker.fail()
    assert (api.state(job), api.reason(job)[0]) == ("failed", "rule")


def test_a_bulk_call_cannot_make_rows_without_bound(api):
    jobs = [{"app": "hello", "service": {"replicas": 10_000}}] * 2
    assert "20,000" in api.faults("POST", "jobs/bulk/", {"jobs": jobs})["jobs"]


def test_services_share_a_lane_until_they_start(rig, api):
    first, *_ = api.submit_many(5, service={"replicas": 3})
    worker = rig.join("w")
    assert (worker.jobs, len(backlog.lines())) == ([first], 2)
    assert rig.join("other", slots=2).indexes == [1, 2]
