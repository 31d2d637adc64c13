from controlplane.core.outcomes import Outcome

SLOW = {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"}


def test_a_cancelled_job_never_starts(rig, api):
    job = rig.submit()
    cancelled = api.post(f"jobs/{job}/cancel/")
    assert (cancelled["state"], cancelled["reason"]["message"]) == ("cancelled", "Cancelled by admin.")
    assert api.post(f"jobs/{job}/cancel/") == cancelled
    assert rig.join("w").jobs == []


def test_a_cancel_is_asserted_until_it_holds_and_keeps_the_slot_till_then(rig, api):
    worker = rig.join("w")
    job, following = rig.submit(SLOW), rig.submit()
    assert api.post(f"jobs/{job}/cancel/")["counts"]["running"] == 0
    rig.run()
    rig.advance(5)
    assert [orders.stops for orders in worker.orders[-2:]] == [[1], [1]]
    assert worker.jobs == [job]
    worker.finish(outcome=Outcome.STOPPED)
    assert (api.outcomes(job), api.state(job), worker.jobs) == (["cancelled"], "cancelled", [following])


def test_a_finished_job_stays_finished(rig, api):
    worker = rig.join("w")
    job = rig.submit()
    worker.finish()
    for action in ("cancel", "retry", "run-now"):
        assert "succeeded" in api.refused(409, "POST", f"jobs/{job}/{action}/")


def test_a_manual_retry_has_fresh_budgets_and_keeps_the_history(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 1, "backoff.base": 0})
    worker.fail(), worker.fail()
    assert api.post(f"jobs/{job}/retry/")["ended_at"] is None
    rig.run()
    worker.fail(), worker.fail()
    decisions = [(attempt["number"], attempt["decision"]["action"]) for attempt in api.attempts(job)]
    assert decisions == [(1, "retry_local"), (2, "fail"), (3, "retry_local"), (4, "fail")]


def test_a_retry_waits_for_the_cancelled_attempt_to_stop(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit()
    api.post(f"jobs/{job}/cancel/")
    api.post(f"jobs/{job}/retry/")
    rig.run()
    assert (api.reason(job)[0], len(worker.holds)) == ("stopping", 1)
    worker.finish(outcome=Outcome.STOPPED)
    assert api.outcomes(job) == ["cancelled", None]


def test_run_now_skips_the_backoff_and_a_later_edit_does_not_bring_it_back(rig, api):
    worker = rig.join("w")
    job, other = rig.submit(SLOW), rig.submit()
    worker.fail()
    assert api.post(f"jobs/{job}/run-now/")["state"] == "pending"
    api.set_policy("global", {"backoff.max": "2h"})
    rig.run()
    worker.finish(other)
    assert worker.jobs == [job]


def test_a_raised_priority_goes_first(rig, api):
    rig.submit()
    later = rig.submit()
    api.patch(f"jobs/{later}/", {"priority": 1})
    assert rig.join("w").jobs == [later]
