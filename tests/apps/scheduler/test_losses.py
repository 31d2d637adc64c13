from datetime import timedelta

import pytest

from controlplane.core.outcomes import Outcome

AT_ONCE = {"backoff.base": 0}


@pytest.fixture
def silent(rig):
    """A worker whose first heartbeat is its last."""
    worker = rig.join("silent")
    worker.is_beating = False
    return worker


def test_a_silent_worker_loses_its_attempts_at_the_timeout_and_no_retry_is_spent(rig, api, silent):
    job = rig.submit(AT_ONCE)
    other = rig.join("other")
    rig.advance(29)
    assert api.outcomes(job) == [None]
    rig.advance(1)
    assert (api.outcomes(job), other.jobs) == (["lost", None], [job])
    assert api.get("workers/silent/")["state"] == "lost"


def test_with_no_lost_reruns_a_task_runs_at_most_once(rig, api, silent):
    job = rig.submit({"retry.lost": 0, "retry.local": 3})
    rig.advance(30)
    assert (api.state(job), api.reason(job)[0]) == ("failed", "lost_too_often")


def test_a_worker_that_comes_back_is_told_to_drop_what_was_replaced_and_its_result_is_ignored(rig, api, silent):
    job = rig.submit(AT_ONCE)
    rig.join("other")
    rig.advance(30)
    silent.beat()
    rig.run()
    assert (silent.orders[-1].ack.issued, silent.orders[-1].ack.live) == (1, [])
    silent.finish(result='"stale"')
    assert (api.outcomes(job), api.all(f"jobs/{job}/tasks/")[0]["result"]) == (["lost", None], None)
    assert api.get("workers/silent/")["state"] == "online"


@pytest.mark.parametrize(("silence", "outcomes"), [(119, ["succeeded"]), (120, ["lost"])])
def test_lost_after_lets_a_long_job_wait_for_its_worker(rig, api, silent, silence, outcomes):
    job = rig.submit({"attempt.lost_after": "2m"})
    rig.advance(silence)
    silent.finish()
    assert api.outcomes(job) == outcomes


def test_a_worker_that_is_half_way_to_lost_gets_no_new_work(rig, api, silent):
    rig.advance(16)
    assert "silent is silent for 16 s" in api.reason(rig.submit())[1]


@pytest.mark.parametrize("outage", ["redis", "new leader", "frozen scheduler"])
def test_silence_counts_only_while_the_scheduler_can_hear(rig, api, clock, silent, outage):
    job = rig.submit()
    for _ in range(10):
        clock.shift(timedelta(seconds=10))
        if outage == "redis":
            rig.one_pass(hearing=False)
    if outage == "new leader":
        rig.restart_scheduler()
    rig.run()
    assert silent.orders[-1].roll_call
    rig.advance(29)
    assert api.outcomes(job) == [None]
    rig.advance(1)
    assert api.outcomes(job) == ["lost"]


def test_a_worker_that_speaks_but_does_not_hear_is_lost_too(rig, api, silent):
    job = rig.submit()
    for _ in range(5):
        silent.beat(in_touch=False)
        rig.advance(10)
    assert (api.outcomes(job), api.get("workers/silent/")["state"]) == (["lost"], "lost")


def test_a_cancelled_attempt_on_a_dead_worker_is_marked_cancelled(rig, api, silent):
    job = rig.submit({"attempt.lost_after": "1d"})
    api.post(f"jobs/{job}/cancel/")
    rig.advance(30)
    assert api.outcomes(job) == [Outcome.CANCELLED]


def test_a_flood_of_logs_does_not_hide_a_lost_worker(rig, api, clock, silent):
    job, loud = rig.submit(), rig.join("loud")
    rig.submit()
    for second in range(0, 40, 10):
        clock.shift(timedelta(seconds=10))
        loud.beat()
        for byte in range(100):
            loud.ship(1, second * 10 + byte, b"x")
        rig.one_pass()
    assert api.outcomes(job) == ["lost"]


@pytest.mark.parametrize(("key", "first_heard", "runs_on"), [("retry.local", "b", "a"), ("retry.reput", "a", "b")])
def test_after_an_outage_a_retry_waits_for_the_right_worker_to_speak(rig, api, clock, key, first_heard, runs_on):
    workers = {"a": rig.join("a")}
    job = rig.submit({key: 1, "retry.reput_patience": 0, "backoff.base": 5, "backoff.jitter": "none"})
    workers["b"] = rig.join("b")
    workers["a"].fail(job)
    clock.shift(timedelta(seconds=16))
    rig.restart_scheduler()
    workers[first_heard].beat()
    rig.run()
    assert api.reason(job)[1] == f"This retry waits for {runs_on}, which is silent for 16 s."
    rig.jump(0)
    assert workers[runs_on].jobs == [job]
