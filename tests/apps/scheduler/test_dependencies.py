import pytest

from controlplane.core.outcomes import Outcome


def end(rig, api, job, how):
    worker = rig.holder(job)
    if how == "cancelled":
        api.post(f"jobs/{job}/cancel/")
        rig.run()
        worker.finish(job, Outcome.CANCELLED)
    else:
        worker.finish(job) if how == "succeeded" else worker.fail(job)


@pytest.mark.parametrize("parent_ends_first", [False, True])
@pytest.mark.parametrize(
    ("on", "met_by"),
    [("success", ["succeeded"]), ("failure", ["failed"]), ("any", ["succeeded", "failed", "cancelled"])],
)
def test_a_job_runs_or_fails_as_its_parent_ends(rig, api, on, met_by, parent_ends_first):
    rig.join("w", slots=9)
    for how in ("succeeded", "failed", "cancelled"):
        parent = rig.submit()
        if parent_ends_first:
            end(rig, api, parent, how)
        child = rig.submit(depends_on=[{"job": parent, "on": on}])
        if not parent_ends_first:
            assert api.reason(child)[0] == "dependency"
            end(rig, api, parent, how)
        assert api.reason(child)[0] == ("running" if how in met_by else "dependency_failed")


def test_it_waits_for_all_its_parents_and_says_which_are_left(rig, api):
    worker = rig.join("w", slots=3)
    first, second = rig.submit(), rig.submit()
    child = rig.submit(depends_on=[{"job": first}, {"job": second, "on": "any"}], not_before="2030-01-01T00:00:05Z")
    worker.finish(first)
    assert api.reason(child) == ("dependency", f"Waiting for job {second} to end.")
    api.refused(409, "POST", f"jobs/{child}/run-now/")
    worker.finish(second)
    assert api.reason(child)[0] == "not_before"
    rig.advance(5)
    assert worker.jobs == [child]


def test_a_parent_that_is_retried_by_its_policy_has_not_failed(rig, api):
    worker = rig.join("w")
    parent = rig.submit({"retry.local": 1, "backoff.base": 0})
    child = rig.submit(depends_on=[{"job": parent}])
    worker.fail(), worker.finish()
    assert worker.jobs == [child]


def test_a_failure_runs_down_a_chain_and_failed_dependants_stay_failed(rig, api):
    worker = rig.join("w")
    chain = [rig.submit()]
    for _ in range(3):
        chain.append(rig.submit(depends_on=[{"job": chain[-1]}]))
    worker.fail()
    assert api.reason(chain[3]) == ("dependency_failed", f"It needed the success of job {chain[2]}, which failed.")
    assert "Retry that one first" in api.refused(409, "POST", f"jobs/{chain[1]}/retry/")

    api.post(f"jobs/{chain[0]}/retry/")
    assert api.post(f"jobs/{chain[1]}/retry/")["reason"]["code"] == "dependency"
    rig.run()
    worker.finish(), worker.finish()
    assert [api.state(job) for job in chain] == ["succeeded", "succeeded", "failed", "failed"]


def test_a_dependant_that_was_cancelled_does_not_start(rig, api):
    worker = rig.join("w")
    child = rig.submit(depends_on=[{"job": rig.submit()}])
    api.post(f"jobs/{child}/cancel/")
    worker.finish()
    assert (worker.jobs, api.state(child)) == ([], "cancelled")
