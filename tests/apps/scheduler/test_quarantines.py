import pytest

from controlplane.core.outcomes import Outcome

SPARE = {"retry.reput": 1, "backoff.base": 0}


def state(api, name="bad"):
    return [row["state"] for row in api.get(f"workers/{name}/")["quarantines"]]


def drain(*workers):
    while holding := [worker for worker in workers if worker.holds]:
        holding[0].finish()


@pytest.fixture
def held(rig, api):
    bad, good = rig.join("bad"), rig.join("good")
    api.submit_many(6, policy=SPARE), rig.run()
    for _ in range(5):
        bad.fail()
    assert state(api) == []
    drain(good)
    return bad, good


def test_a_held_worker_gets_only_other_apps_and_the_evidence_is_shown(rig, api, held):
    bad, good = held
    api.post("apps/", {"name": "other", "command": ["true"]})
    first, second = rig.submit(), rig.submit()
    assert api.reason(second)[1].endswith("In quarantine for hello: bad.")
    other = rig.submit(app="other")
    assert (bad.jobs, good.jobs) == ([other], [first])
    worker = api.get("workers/bad/")
    assert worker["quarantined_apps"] == ["hello"]
    assert worker["quarantines"][0]["evidence"] == "Its last 5 attempts failed, while 1 of 1 succeeded elsewhere."


def test_the_probe_has_a_retry_to_spare_costs_nothing_and_its_failure_doubles_the_cooldown(rig, api, held):
    bad, _ = held
    rig.submit(), rig.submit()
    spare = rig.submit(SPARE | {"limits.process_failures": 1})
    for cooldown in (60, 120):
        rig.advance(cooldown - 1)
        assert bad.jobs == []
        rig.advance(1)
        assert (bad.jobs, state(api)) == ([spare], ["probing"])
        bad.fail()
    assert [(a["is_probe"], a["decision"]["action"]) for a in api.attempts(spare)] == [(True, "rerun")] * 2
    rig.advance(240), bad.finish()
    assert (state(api), len(bad.jobs)) == ([], 1)


@pytest.mark.parametrize(("mended", "after"), [(True, []), (False, ["held"])])
def test_with_no_retry_to_spare_it_returns_on_probation(rig, api, held, mended, after):
    bad, _ = held
    rig.advance(60)
    assert (state(api), api.get("workers/bad/")["quarantined_apps"]) == (["probation"], [])
    job = rig.submit()
    bad.finish() if mended else bad.fail()
    assert (state(api), api.state(job)) == (after, "succeeded" if mended else "failed")


@pytest.mark.parametrize("how", ["by hand", "turned off", "it is the last"])
def test_it_gets_work_again(rig, api, held, how):
    if how == "turned off":
        api.set_policy("queue:default", {"quarantine.enabled": False})
    else:
        api.post("workers/bad/unquarantine/" if how == "by hand" else "workers/good/drain/")
    api.submit_many(2), rig.run()
    assert len(held[0].jobs) == 1


def test_no_more_than_the_share_of_a_queue_s_workers_is_held(rig, api):
    *bad, good = (rig.join(name) for name in ("bad1", "bad2", "bad3", "good"))
    api.submit_many(30), rig.run()
    for worker in bad * 5:
        worker.fail()
    good.finish()
    assert [state(api, worker.name) for worker in bad] == [["held"], ["held"], []]


@pytest.mark.parametrize(("outage", "after"), [(True, []), (False, ["held"])])
def test_a_success_that_began_before_the_failures_only_pauses_the_worker(rig, api, outage, after):
    good = rig.join("good")
    api.submit_many(12), rig.advance(1)
    bad = (rig.advance(1), rig.join("bad"))[1]
    for _ in range(5):
        bad.fail()
    rig.advance(1), good.finish()
    assert (state(api), bad.jobs) == ([], [])
    good.fail() if outage else good.finish()
    bad.fail()
    assert (state(api), bool(bad.jobs)) == (after, outage)


@pytest.mark.parametrize("shape", ["jobs", "an array"])
@pytest.mark.parametrize("slots", [1, 2, 4])
def test_a_worker_that_fails_at_once_does_not_eat_the_queue_while_the_others_are_at_work(rig, api, slots, shape):
    bad, *good = (rig.join(name, slots=slots) for name in ("bad", "good1", "good2"))
    api.submit_many(60) if shape == "jobs" else api.submit(array={"size": 60})
    rig.run()
    failures = 0
    while bad.holds:
        failures += len(bad.holds)
        bad.send(*[bad.report(outcome=Outcome.EXIT, exit_code=127) for _ in list(bad.holds)]), rig.run()
    assert (failures <= 8, state(api)) == (True, [])
    rig.advance(2), good[0].finish()
    assert (state(api), bad.jobs) == (["held"], [])


def test_long_attempts_elsewhere_convict_it_before_any_has_ended(rig, api):
    bad, good = rig.join("bad"), rig.join("good")
    api.submit_many(20), rig.run(), good.ready()
    for _ in range(5):
        bad.fail()
    rig.advance(5)
    [row] = api.get("workers/bad/")["quarantines"]
    assert (row["state"], row["evidence"]) == ("held", "Its last 5 attempts failed, while 1 ran far longer elsewhere.")


def test_while_nothing_elsewhere_tells_it_gets_one_probe_after_each_cooldown(rig, api):
    good = rig.join("good")
    api.submit_many(20), rig.run(), good.ready(), rig.advance(1)
    bad = rig.join("bad", slots=2)
    while bad.holds:
        bad.fail()
    for cooldown in (60, 120):
        rig.advance(cooldown - 1)
        assert bad.jobs == []
        rig.advance(1)
        assert (len(bad.jobs), state(api)) == (1, [])
        bad.fail()
    rig.advance(240), bad.ready(), rig.advance(1)
    assert (len(bad.jobs), state(api)) == (2, [])


@pytest.mark.parametrize(("outage", "after"), [(True, []), (False, ["held"])])
def test_when_jobs_come_one_by_one_another_worker_gets_its_turn(rig, api, outage, after):
    bad, good = rig.join("bad"), rig.join("good")
    for _ in range(5):
        rig.submit(), bad.fail(), rig.advance(1)
    rig.submit()
    good.fail() if outage else good.finish()
    rig.advance(1), rig.submit(), bad.fail()
    assert state(api) == after


def test_only_global_and_queues_may_set_it(api):
    values = {"quarantine.enabled": False}
    assert "only global and queues" in api.refused(400, "PATCH", "policies/app:hello/", {"values": values})
    assert "only global and queues" in api.refused(400, "POST", "jobs/", {"app": "hello", "policy": values})


def test_one_bad_job_keeps_no_other_from_the_only_free_worker(rig, api):
    api.post("apps/", {"name": "other", "command": ["true"]})
    rig.join("busy"), rig.submit(app="other")
    free = rig.join("free")
    bad = rig.submit(array={"size": 20})
    while free.holds:
        free.fail()
    good = rig.submit()
    assert (api.state(bad), free.jobs) == ("failed", [good])
