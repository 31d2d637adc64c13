import pytest


def test_missing_parents_are_made(api):
    made = api.queue("etl.nightly.eu", weight=3, rate_limit="10 / sec", max_running=5)
    assert made.items() >= {"state": "open", "weight": 3, "rate_limit": "10/s", "max_pending": None}.items()
    assert [queue["name"] for queue in api.all("queues/")] == ["default", "etl", "etl.nightly", "etl.nightly.eu"]


def test_every_fault_is_listed(api):
    bad = {"name": "a." * 8 + "a", "state": "off", "weight": 0, "max_running": -1, "rate_limit": "fast"}
    assert set(api.faults("POST", "queues/", bad)) == set(bad)


def test_a_closed_queue_refuses_for_its_subtree_and_finishes_what_it_has(rig, api):
    api.queue("a.b")
    job = rig.submit(queue="a.b")
    api.patch("queues/a/", {"state": "closed"})
    assert "Queue a is closed" in api.refused(409, "POST", "jobs/", {"app": "hello", "queue": "a.b"})
    assert rig.join("w").jobs == [job]


def test_max_pending_counts_the_waiting_jobs_of_the_subtree(rig, api):
    api.queue("a", max_pending=2)
    for name in ("a.x", "a.y", "A.x", "ab"):
        api.queue(name)
        api.submit(queue=name)
    response = api.send("POST", "jobs/", {"app": "hello", "queue": "a.y"})
    assert (response.status_code, response["Retry-After"]) == (429, "5")
    assert "2 wait already, and max_pending is 2" in response.json()["errors"][0]["detail"]
    rig.join("w", queues=("a",))
    api.refused(429, "POST", "jobs/bulk/", {"jobs": [{"app": "hello", "queue": "a"}] * 2})
    assert api.submit(queue="a")


def test_a_reput_enters_a_queue_that_is_closed_and_full(rig, api):
    api.queue("b", state="closed", max_pending=0)
    first, second = rig.join("a", queues=("default",)), rig.join("b", queues=("b",))
    job = rig.submit({"retry.reput": 1, "retry.reput_queues": ["b"], "backoff.base": 0})
    first.fail()
    assert second.jobs == [job]


@pytest.mark.parametrize(
    ("use", "said"),
    [
        (lambda api: api.queue("q.child"), "it holds queue q.child"),
        (lambda api: api.submit(queue="q"), "is not finished"),
        (lambda api: api.patch("apps/hello/", {"queue": "q"}), "app hello names it"),
        (lambda api: api.set_policy("global", {"retry.reput_queues": ["q"]}), "of global names it"),
        (lambda api: api.submit(policy={"retry.reput_queues": ["q"]}), "of job:"),
    ],
)
def test_a_queue_that_something_names_is_not_deleted(api, use, said):
    api.queue("q")
    use(api)
    assert said in api.refused(409, "DELETE", "queues/q/")


def test_history_outlives_a_queue_and_its_policy_does_not(api):
    api.queue("q")
    api.set_policy("queue:q", {"retry.local": 9})
    job = api.submit(queue="q")
    api.post(f"jobs/{job}/cancel/")
    api.call("DELETE", "queues/q/")
    assert api.job(job)["queue"] == "q"
    assert "no queue" in api.refused(409, "POST", f"jobs/{job}/retry/")
    api.queue("q")
    assert api.get("policies/queue:q/")["values"] == {}
