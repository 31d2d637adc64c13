import pytest

from controlplane.core.outcomes import Outcome

BREAKER = {"breaker.enabled": True, "breaker.min_attempts": 8, "retry.local": 1, "backoff.base": 0}


def breaker(api):
    return (api.get("queues/default/")["breaker"] or {}).get("state")


def end_all(rig, worker, outcome):
    worker.send(*(worker.report(outcome=outcome, exit_code=1) for _ in list(worker.holds)))
    rig.run()


@pytest.fixture
def worker(rig, api):
    """Behind a breaker that has just opened."""
    api.set_policy("queue:default", BREAKER)
    api.submit_many(30)
    made = rig.join("w", slots=8)
    end_all(rig, made, Outcome.EXIT)
    return made


@pytest.mark.parametrize(
    ("outcomes", "gap", "state"),
    [
        ("ffffssss", 0, "open"),
        ("fffsssss", 0, None),
        ("fffffff", 0, None),
        ("ffffffff", 8, "open"),
        ("ffffffff", 9, None),
    ],
)
def test_it_opens_on_enough_attempts_and_failures_within_the_window(rig, api, outcomes, gap, state):
    api.set_policy("global", BREAKER)
    api.submit_many(9)
    worker = rig.join("w")
    for outcome in outcomes:
        rig.advance(gap)
        worker.fail() if outcome == "f" else worker.finish()
    assert breaker(api) == state


def test_its_jobs_wait_and_other_queues_go_on(rig, api, worker):
    api.queue("default.child")
    waiting, elsewhere = rig.submit(), rig.submit(queue="default.child")
    assert worker.jobs == [elsewhere]
    assert api.reason(waiting) == (
        "breaker_open",
        "The breaker of queue default is open: 8 of 8 attempts failed within 60 s. A probe runs in 30 s.",
    )


def test_one_probe_runs_for_free_and_each_success_doubles_what_is_let_through(rig, api, worker):
    probes = []
    for _ in range(2):
        rig.advance(29)
        assert worker.jobs == []
        rig.advance(1)
        probes += worker.jobs
        worker.fail()
    assert [api.attempts(job)[-1]["decision"]["action"] for job in set(probes)] == ["rerun", "rerun"]
    rig.advance(30)
    seen = []
    for _ in range(4):
        seen.append((breaker(api), len(worker.jobs)))
        worker.finish()
    assert seen == [("probing", 1), ("recovering", 2), ("recovering", 4), (None, 8)]


def test_a_failure_while_it_recovers_opens_it_again(rig, api, worker):
    rig.advance(30), worker.finish(), worker.fail(), worker.finish()
    assert (breaker(api), worker.jobs) == ("open", [])


def test_a_probe_that_is_stopped_is_followed_by_another(rig, api, worker):
    rig.advance(30), worker.finish(outcome=Outcome.STOPPED)
    assert (breaker(api), len(worker.jobs)) == ("probing", 1)


@pytest.mark.parametrize(
    ("edit", "running"), [(None, 8), ({"breaker.enabled": False}, 8), ({"breaker.cooldown": 1}, 1)]
)
def test_an_operator_may_close_or_hurry_it(rig, api, worker, edit, running):
    rig.restart_scheduler()
    rig.advance(1)
    api.set_policy("queue:default", edit) if edit else api.post("queues/default/close-breaker/")
    rig.run()
    assert len(worker.jobs) == running
