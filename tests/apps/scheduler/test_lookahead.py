import pytest

from apps.jobs.models import Attempt
from controlplane.core.outcomes import Outcome


@pytest.fixture
def worker(rig):
    """With one slot, and known to be quick at hello."""
    joined = rig.join("w", takes_ahead=True)
    for _ in range(8):
        rig.submit(), joined.finish()
    return joined


def hand_back(rig, worker, keep=1):
    worker.send(
        *(
            worker.report(job, Outcome.STOPPED, index, duration=None)
            for job, index in list(zip(worker.jobs, worker.indexes, strict=True))[keep:]
        )
    )
    rig.run()


def test_up_to_48_for_each_slot_are_sent_ahead_in_order(rig, api, worker):
    jobs = api.submit_many(55)
    rig.run()
    assert (worker.jobs, [a.is_ahead for a in worker.holds.values()]) == (jobs[:49], [False] + [True] * 48)
    assert api.get("workers/w/")["running"] == 1


@pytest.mark.parametrize(
    ("queue", "job"),
    [
        ({}, {"policy": {"retry.lost": 0}}),
        ({}, {"policy": {"attempt.exclusive": True}}),
        ({}, {"array": {"size": 9}, "policy": {"limits.process_failures": 5}}),
        ({}, {"service": {"replicas": 3}}),
        ({"rate_limit": "100/s"}, {}),
        ({"max_running": 5}, {}),
    ],
)
def test_nothing_goes_ahead_where_a_promise_or_a_limit_is_at_stake(rig, api, worker, queue, job):
    api.patch("queues/default/", queue)
    api.submit_many(3, **job)
    rig.run(), worker.ready()
    assert len(worker.holds) == 1


def test_a_job_that_may_not_go_ahead_is_not_passed_by_those_that_may(rig, api, worker):
    first = api.submit_many(2)
    careful = api.submit(policy={"retry.lost": 0})
    api.submit_many(5), rig.run()
    assert worker.jobs == first
    worker.finish(), worker.finish()
    assert worker.jobs[0] == careful


def test_a_worker_that_fails_more_than_its_peers_gets_nothing_ahead(rig, api, worker):
    api.set_policy("global", {"quarantine.enabled": False})
    rig.submit(), (bad := rig.join("bad", takes_ahead=True))
    for _ in range(8):
        rig.submit(), bad.fail()
    api.submit_many(20), rig.run()
    assert (len(worker.holds), len(bad.holds)) == (20, 1)


@pytest.mark.parametrize("cause", ["pause", "drain", "priority"])
def test_it_is_called_back_and_leaves_no_record(rig, api, worker, cause):
    _, *others = api.submit_many(3)
    rig.run()
    assert not any(orders.recall for orders in worker.orders)
    {
        "pause": lambda: api.patch("queues/default/", {"state": "paused"}),
        "drain": lambda: api.post("workers/w/drain/"),
        "priority": lambda: api.submit(priority=1),
    }[cause]()
    rig.run()
    assert any(orders.recall for orders in worker.orders)
    hand_back(rig, worker)
    assert [(api.state(job), api.job(job)["started_at"], api.attempts(job)) for job in others] == [
        ("pending", None, [])
    ] * 2


def test_an_array_whose_tasks_were_handed_back_runs_each_once(rig, api, worker):
    job = rig.submit(array={"size": 5})
    worker.ready()
    assert worker.indexes == [0, 1, 2, 3, 4]
    hand_back(rig, worker)
    while worker.holds:
        worker.finish()
    assert [(a["task_index"], a["number"]) for a in api.attempts(job)] == [(index, 1) for index in range(5)]


def test_what_was_ahead_on_a_lost_worker_reruns_uncharged(rig, api, worker):
    jobs = api.submit_many(2)
    rig.run()
    worker.is_beating = False
    rig.advance(40)
    assert [api.outcomes(job) for job in jobs] == [["lost"], ["stopped"]]


def test_a_group_s_members_are_not_seated_in_places_that_are_only_ahead(rig, api, worker):
    rig.join("steering", labels={"role": "driver"}, queues=["elsewhere"])
    api.queue("elsewhere")
    singles = api.submit_many(3)
    rig.submit(
        queue="elsewhere", group={"size": 2}, driver={"app": "hello", "requires": {"labels": {"role": "driver"}}}
    )
    assert set(worker.jobs) <= set(singles)
    assert not Attempt.objects.exclude(generation=None).exists()


def test_a_higher_priority_that_may_not_start_calls_nothing_back(rig, api, worker):
    rig.submit(array={"size": 2, "max_running": 1}, priority=1)
    api.submit_many(3), rig.run(), rig.run()
    assert len(worker.holds) == 4
    assert not any(orders.recall for orders in worker.orders)


def test_a_place_ahead_is_no_free_slot_that_a_job_could_miss(rig, api, worker):
    api.submit_many(2), rig.run()
    stuck = rig.submit({"scheduling_backoff.enabled": True}, requires={"labels": {"gpu": "none"}})
    for _ in range(5):
        rig.submit()
    assert api.job(stuck)["reason"]["code"] == "no_matching_worker"
