from datetime import UTC, datetime, timedelta

import pytest

from controlplane.core.outcomes import Outcome

AT_ONCE = {"backoff.base": 0}
START = datetime(2030, 1, 1, tzinfo=UTC)


def due_after(api, job):
    return (datetime.fromisoformat(api.job(job)["next_attempt_at"]) - START).total_seconds()


def test_a_retry_waits_its_backoff_and_holds_no_slot(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 3, "backoff.jitter": "none"})
    for wait in (2, 4, 8):
        worker.fail()
        assert (api.state(job), api.reason(job)[0]) == ("backoff", "retry_backoff")
        assert rig.one_pass() == datetime.now(UTC) + timedelta(seconds=wait)
        other = rig.submit()
        worker.finish(other)
        rig.jump(wait - 0.001)
        assert worker.jobs == []
        rig.jump(0.001)
    worker.finish(result='{"answer": 42}')
    assert api.all(f"jobs/{job}/tasks/") == [
        {"index": 0, "state": "succeeded", "queue": "default", "params": {}, "attempts": 4, "result": {"answer": 42}}
    ]


def test_the_backoff_counts_from_the_failure_and_not_from_its_report(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 1, "backoff.base": 50, "backoff.jitter": "none"})
    rig.advance(10)
    worker.finish(outcome=Outcome.EXIT, exit_code=1, age=7, duration=2)
    attempt = api.attempts(job)[0]
    assert (attempt["started_at"][14:], attempt["ended_at"][14:], due_after(api, job)) == ("00:01Z", "00:03Z", 103)


@pytest.mark.slow
def test_real_draws_spread_a_thousand_waits_over_the_range_at_the_cap(rig, api):
    worker = rig.join("w", slots=1000)
    api.submit_many(1000, policy={"retry.local": 1, "backoff.base": "1d", "backoff.max": 1000})
    rig.run()
    worker.send(*[worker.report(outcome=Outcome.EXIT, exit_code=1) for _ in range(1000)])
    rig.run()
    times = [job["next_attempt_at"] for job in api.all("jobs/?page_size=1000")]
    waits = [(datetime.fromisoformat(at) - START).total_seconds() for at in times if at]
    assert {int(wait // 100) for wait in waits} == set(range(10))


def test_the_launch_delay_spreads_a_burst_once(rig, api):
    worker = rig.join("w", slots=100)
    api.submit_many(100, policy={"launch.delay": 10, "retry.local": 1} | AT_ONCE)
    assert {job["reason"]["code"] for job in api.all("jobs/")} == {"launch_delay"}
    rig.jump(5)
    assert 20 < len(worker.holds) < 80
    rig.jump(5)
    worker.fail()
    assert len(worker.holds) == 100


def test_a_local_retry_waits_for_its_busy_worker_and_blocks_nobody(rig, api):
    home = rig.join("a")
    job = rig.submit({"retry.local": 1, "backoff.jitter": "none"})
    home.fail()
    rig.submit()
    other = rig.join("b")
    rig.advance(2)
    assert "A local retry stays on its worker" in api.reason(job)[1]
    behind = rig.submit()
    assert other.jobs == [behind]
    home.finish()
    assert home.jobs == [job]


def test_a_local_retry_moves_from_a_draining_worker_and_stays_a_local_retry(rig, api):
    home, other = rig.join("a"), rig.join("b")
    job = rig.submit({"retry.local": 2} | AT_ONCE)
    api.post("workers/a/drain/")
    home.fail(), other.fail(), other.fail()
    assert [(a["worker"], a["decision"]["action"]) for a in api.attempts(job)] == [
        *[("a", "retry_local"), ("b", "retry_local"), ("b", "fail")]
    ]
    assert "because a cannot take it" in api.events(job, "moved")[0]["message"]


def test_a_reput_with_nowhere_to_go_returns_after_its_patience_and_says_so(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.reput": 1} | AT_ONCE)
    worker.fail()
    rig.advance(29)
    assert api.reason(job)[0] == "awaiting_other_worker"
    assert api.reason(job)[1].endswith("It returns there in 1 s.")
    rig.advance(1)
    assert worker.jobs == [job]
    assert "retry.reput_patience (30 s)" in api.events(job, "returned")[0]["message"]


@pytest.mark.parametrize("patience", [None, 1], ids=["for ever", "another is only busy"])
def test_a_reput_waits_on(rig, api, patience):
    first = rig.join("a")
    job = rig.submit({"retry.reput": 1, "retry.reput_patience": patience} | AT_ONCE)
    if patience:
        rig.join("busy"), rig.submit()
    first.fail()
    rig.advance(100)
    assert (first.jobs, rig.join("b").jobs) == ([], [job])


def test_after_a_reput_the_policy_is_the_first_queue_s_and_the_pause_the_new_one_s(rig, api):
    api.queue("a"), api.queue("b", state="paused")
    api.set_policy("queue:a", {"retry.reput": 1, "retry.reput_queues": ["b"]} | AT_ONCE)
    api.set_policy("queue:b", {"retry.local": 5})
    first, second = rig.join("a", queues=("a",)), rig.join("b", queues=("b",))
    job = rig.submit(queue="a")
    first.fail()
    assert api.reason(job) == ("queue_paused", "Queue b is paused.")
    api.patch("queues/b/", {"state": "open"})
    rig.run()
    second.fail()
    assert api.reason(job)[0] == "retries_exhausted"
