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


def test_up_to_100_for_each_slot_are_sent_ahead_in_order(rig, api, worker):
    jobs = api.submit_many(107)
    rig.run()
    assert (worker.jobs, [a.is_ahead for a in worker.holds.values()]) == (jobs[:101], [False] + [True] * 100)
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


@pytest.fixture
def pair(rig, api):
    """Both are known to be quick and well, and each holds 20."""
    both = rig.join("a", takes_ahead=True), rig.join("b", takes_ahead=True)
    for _ in range(8):
        api.submit_many(2), rig.run()
        for joined in both:
            joined.finish()
    api.submit_many(80), rig.run()
    for joined in both:
        joined.send(*(joined.report(job) for job in joined.jobs))
    rig.run(), api.submit_many(40), rig.run()
    assert [len(joined.holds) for joined in both] == [20, 20]
    return both


def held_for(api, name):
    return [row["state"] for row in api.get(f"workers/{name}/")["quarantines"]]


def test_failures_in_a_row_of_what_was_ahead_stop_the_lookahead_but_quarantine_nobody(rig, api, pair):
    a, b = pair
    for _ in range(10):  # as when it has come first to some bad items, or holds first attempts and its peer retries
        a.fail(), b.finish()
    assert held_for(api, "a") == []
    api.submit_many(4), rig.run()
    assert (len(a.holds), len(b.holds)) == (10, 14)
    a.finish(), api.submit_many(3), rig.run()
    assert (len(a.holds), len(b.holds)) == (12, 14)


@pytest.mark.slow
def test_a_worker_that_goes_bad_is_quarantined_by_what_it_fails_in_free_slots(rig, api, pair):
    a, b = pair
    api.submit_many(400), rig.run()
    sent, failed = len(a.holds), 0
    while a.holds:
        a.fail(), b.finish()
        failed += 1
    topped_up, in_a_free_slot = 7, 4  # until the eighth failure; and with its very first attempt those make five
    assert (held_for(api, "a"), failed) == (["held"], sent + topped_up + in_a_free_slot)


def test_a_quarantined_worker_is_no_peer_whose_clean_slate_costs_the_others_their_lookahead(rig, api):
    bad, good = rig.join("bad"), rig.join("good", takes_ahead=True)
    api.submit_many(6), rig.run()
    for _ in range(5):
        bad.fail()
    good.finish()
    assert held_for(api, "bad") == ["held"]
    for _ in range(5):
        rig.submit(), good.fail(), rig.submit(), good.finish()
    api.submit_many(10), rig.run()
    assert len(good.holds) == 10
