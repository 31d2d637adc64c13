from tests.support.client import Api


def test_a_worker_that_has_left_is_removed_and_its_attempts_stay(rig, api):
    worker = rig.join("a")
    worker.finish(job := rig.submit())
    assert "Stop it first" in api.refused(409, "DELETE", "workers/a/")
    worker.beat(leaving=True)
    rig.run()
    Api("submitter").refused(403, "DELETE", "workers/a/")
    api.call("DELETE", "workers/a/")
    assert (api.all("workers/"), [attempt["worker"] for attempt in api.attempts(job)]) == ([], ["a"])
    assert api.all("audit/")[0]["action"] == "worker.remove"
    api.refused(404, "DELETE", "workers/a/")


def test_removing_a_lost_worker_frees_its_attempts_and_it_may_still_come_back(rig, api):
    worker = rig.join("a")
    job = rig.submit({"attempt.lost_after": "1h", "backoff.base": 0})
    worker.is_beating = False
    worker.holds.clear()  # the assignment never reached it
    rig.advance(40)
    api.call("DELETE", "workers/a/")
    rig.run()
    assert [(a["outcome"], "removed" in a["detail"]) for a in api.attempts(job)] == [("lost", True)]
    worker.beat()
    rig.run()
    assert list(worker.holds) == [2]
