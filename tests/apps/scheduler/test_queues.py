"""The queue tree's limits and drains, through whole passes."""

from collections import Counter
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.jobs.queries import backlog
from controlplane.core.outcomes import Outcome


def queues_running(*workers):
    return Counter(held.env["MULLIGAN_QUEUE"] for worker in workers for held in worker.holds.values())


def test_max_running_holds_for_a_subtree_across_workers(rig, api):
    api.queue("a", max_running=3)
    for queue in ("a.x", "a.y", "b"):
        api.queue(queue)
        api.submit_many(4, queue=queue)
    running = queues_running(rig.join("v", slots=4), rig.join("w", slots=4))
    assert (running["a.x"] + running["a.y"], running["b"]) == (3, 4)


def test_a_rate_limit_holds_in_any_period_and_across_a_new_scheduler(rig, api):
    api.queue("a", rate_limit="3/10s"), api.queue("a.x")
    worker = rig.join("w", slots=20)
    rig.submit(queue="a.x")
    rig.advance(4)
    api.submit_many(10, queue="a.x")
    assert rig.one_pass() == datetime(2030, 1, 1, 0, 0, 10, tzinfo=UTC)
    started = [len(worker.holds)]
    for step in (5.9, 0.1, 3.9, 0.1):
        rig.jump(step)
        started.append(len(worker.holds))
        rig.restart_scheduler()
    assert started == [3, 3, 4, 4, 6]


def test_siblings_share_by_weight_and_either_takes_all_when_the_other_is_idle(rig, api):
    api.queue("p.a", weight=3), api.queue("p.b")
    worker = rig.join("w", slots=8)
    api.submit_many(60, queue="p.b")
    rig.run()
    assert queues_running(worker) == {"p.b": 8}
    api.submit_many(60, queue="p.a")
    for turn in range(24):
        worker.finish()
        assert turn < 8 or queues_running(worker) == {"p.a": 6, "p.b": 2}


def test_a_job_that_needs_a_whole_worker_runs_in_spite_of_small_ones_in_a_heavier_queue(rig, api):
    api.queue("small", weight=10), api.queue("large")
    worker = rig.join("w", slots=8, cpus=4)
    api.submit_many(50, queue="small", requires={"cpus": 1})
    rig.run()
    large = rig.submit(queue="large", requires={"cpus": 4})
    for _ in range(6):
        if large not in worker.jobs:
            rig.jump(1), worker.finish()
    assert worker.jobs == [large]
    worker.finish()
    assert len(worker.jobs) == 4


def test_each_gpu_is_given_to_one_attempt_at_a_time(rig, api):
    worker = rig.join("w", slots=8, gpus=("0", "1", "2"))
    one, two, waiting = (rig.submit(requires={"gpus": count}) for count in (1, 2, 1))
    assert [held.gpus for held in worker.holds.values()] == [["0"], ["1", "2"]]
    worker.finish(two)
    assert (worker.jobs, [held.gpus for held in worker.holds.values()]) == ([one, waiting], [["0"], ["1"]])


@pytest.mark.parametrize("backoff", [False, True])
def test_a_pass_costs_the_same_queries_behind_any_number_of_unplaceable_jobs(rig, api, backoff):
    def queries_to_start_one():
        job = api.submit()
        with CaptureQueriesContext(connection) as captured:
            rig.one_pass()
        worker.finish(job)
        return len(captured)

    api.set_policy("global", {"scheduling_backoff.enabled": backoff, "scheduling_backoff.missed_threshold": 1000})
    worker = rig.join("w")
    stuck = {"priority": 9, "requires": {"labels": {"gpu": "a100"}}}
    rig.submit(**stuck)
    few = queries_to_start_one()
    api.submit_many(1000, **stuck)
    assert queries_to_start_one() == few


def test_a_drain_kills_nothing_and_outlasts_a_restart_until_it_is_resumed(rig, api):
    worker = rig.join("w", slots=2)
    running = rig.submit()
    assert api.post("workers/w/drain/").items() >= {"state": "draining", "running": 1}.items()
    waiting = rig.submit()
    rig.advance(100)
    assert (worker.jobs, any(orders.stops for orders in worker.orders)) == ([running], False)
    assert "w is draining" in api.reason(waiting)[1]
    worker.finish()
    restarted = rig.join("w", replaces=[worker.incarnation])
    assert restarted.jobs == []
    assert api.post("workers/w/resume/")["state"] == "online"
    rig.run()
    assert restarted.jobs == [waiting]


@pytest.mark.parametrize("deadline", ["1m", 60, "2030-01-01T00:01:00Z"])
def test_at_a_drain_s_deadline_attempts_are_stopped_and_rerun_for_free(rig, api, deadline):
    worker = rig.join("a")
    job = rig.submit({"retry.lost": 0})
    other = rig.join("b")
    api.post("workers/a/drain/", {"deadline": deadline})
    rig.advance(59)
    assert not any(orders.stops for orders in worker.orders)
    rig.advance(1)
    assert worker.orders[-1].stops == [1]
    worker.finish(outcome=Outcome.STOPPED)
    assert (api.outcomes(job), other.jobs) == (["stopped", None], [job])
    assert "drain" in api.events(job, "rerun")[0]["message"]


@pytest.mark.parametrize("new_scheduler", [False, True])
@pytest.mark.slow
def test_jobs_that_each_need_something_else_leave_the_pass_until_a_worker_fits(rig, api, new_scheduler):
    rig.join("small", memory=1)
    jobs = [{"app": "hello", "requires": {"memory": 2 + n % 600}} for n in range(1200)]
    ids = api.post("jobs/bulk/", {"jobs": jobs})["ids"]
    rig.run()
    assert len(backlog.lines()) == 50
    assert len(api.all("jobs/?reason=no_matching_worker&page_size=1000")) == 1000
    if new_scheduler:
        rig.restart_scheduler()
    assert sorted(rig.join("large", slots=2000, memory=10**9).jobs) == ids
