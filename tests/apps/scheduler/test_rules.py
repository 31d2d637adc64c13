from controlplane.core.outcomes import Outcome

AT_ONCE = {"backoff.base": 0}
FATAL = {"name": "fatal", "output": "no such table", "action": "fail_job"}


def test_a_failure_that_overtakes_its_log_is_decided_when_the_log_has_come(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.rules": [FATAL], "retry.local": 1}, array={"size": 5})
    report = worker.report(outcome=Outcome.EXIT, exit_code=1, stderr_size=13)
    worker.send(report)
    rig.run()
    assert (api.outcomes(job), [orders for orders in worker.orders if orders.confirmed_reports]) == ([None], [])
    worker.ship(1, 0, b"no such table", "stderr")
    worker.send(report)
    rig.run()
    assert (api.reason(job)[0], api.attempts(job)[0]["decision"]["rule"]) == ("rule", "fatal")


def test_only_the_last_64_kib_of_a_stream_are_searched(rig, api):
    worker = rig.join("w", slots=2)
    states = []
    for number, padding in enumerate((65536 - 13, 65536 - 12), start=1):
        job = rig.submit({"retry.rules": [FATAL], "retry.local": 1})
        worker.ship(number, 0, b"no such"), worker.ship(number, 7, b" table" + b"." * padding)
        worker.fail(job, stdout_size=13 + padding)
        states.append(api.state(job))
    assert states == ["failed", "backoff"]


def test_a_new_rule_reaches_a_task_in_backoff_and_a_success_is_no_longer_counted(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    worker.ship(1, 0, b"nothing to do")
    worker.fail(stdout_size=13)
    api.set_policy("queue:default", {"retry.rules": [{"output": "nothing to", "action": "succeed"}]})
    rig.run()
    assert (api.state(job), api.job(job)["budgets"][0]["used"]) == ("succeeded", 0)


def test_grown_terms_reach_the_next_attempt_and_a_manual_retry_forgets_them(rig, api):
    api.queue("big")
    small, big = rig.join("small", memory=100, queues=("default",)), rig.join("big", memory=150, queues=("big",))
    rule = {"action": "reput", "queue": "big", "memory_factor": 2, "timeout_factor": 2}
    job = rig.submit(
        {"retry.rules": [rule], "retry.reput": 1, "attempt.timeout": 5} | AT_ONCE, requires={"memory": 100}
    )
    small.finish(outcome=Outcome.MEMORY)
    assert [(held.memory, held.terms.timeout) for held in big.holds.values()] == [(150, 10)]
    big.fail()
    api.post(f"jobs/{job}/retry/")
    rig.run()
    assert [(held.memory, held.terms.timeout) for held in small.holds.values()] == [(100, 5)]


def test_a_rule_s_queue_must_exist_and_cannot_then_be_deleted(api):
    values = {"retry.rules": [{"action": "reput", "queue": "big"}]}
    assert "no queue" in api.faults("PATCH", "policies/global/", {"values": values})["values.retry.rules"]
    api.queue("big"), api.set_policy("global", values)
    assert "retry.rules of global names it" in api.refused(409, "DELETE", "queues/big/")


def test_searches_that_do_not_fit_in_one_pass_are_spread_over_several(rig, api, monkeypatch):
    monkeypatch.setattr("apps.jobs.queries.evidence._SEARCH_TIME", -1)
    worker = rig.join("w", slots=3)
    api.set_policy("global", {"retry.rules": [FATAL], "retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    jobs = [rig.submit() for _ in range(3)]
    reports = [worker.report(outcome=Outcome.EXIT, exit_code=1) for _ in jobs]
    for decided in (1, 2, 3):
        worker.send(*reports), rig.one_pass()
        assert [api.state(job) for job in jobs].count("backoff") == decided
    api.set_policy("global", {"retry.local": 0})
    for decided in (1, 2, 3):
        rig.one_pass()
        assert [api.state(job) for job in jobs].count("failed") == decided
