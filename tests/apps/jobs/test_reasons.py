"""Every reason for which a job can wait, with the numbers behind it."""

from datetime import timedelta

import pytest


def test_no_workers(rig, api):
    job = rig.submit()
    assert api.reason(job) == ("no_workers", "No worker is online.")
    rig.join("a", queues=("other",)), rig.join("b", queues=("other",))
    assert api.reason(job) == ("no_workers", "Queue default has no worker: 2 are online, and none serves it.")


@pytest.mark.parametrize(
    ("requires", "message"),
    [
        ({"labels": {"gpu": "a100"}}, "Needs gpu=a100; none of 2 workers has it."),
        (
            {"memory": "64GiB"},
            "Needs 64 GiB of memory; none of 2 workers has it. The most on one worker is 16 GiB of memory.",
        ),
        ({"gpus": 2, "cpus": 1}, "Needs 2 GPUs; none of 2 workers has it. The most on one worker is 1 GPU."),
        ({"gpus": 1, "cpus": 8}, "Needs 8 cpus and 1 GPU; none of 2 workers has all of that."),
    ],
)
def test_no_matching_worker(rig, api, requires, message):
    rig.join("a", cpus=8, memory=2**34), rig.join("b", cpus=2, gpus=("0",), labels={"gpu": "t4"})
    assert api.reason(rig.submit(requires=requires)) == ("no_matching_worker", message)


def test_a_secret_that_no_worker_offers(rig, api):
    api.patch("apps/hello/", {"pass_env": ["KEY"]})
    rig.join("a")
    job = rig.submit()
    assert api.reason(job)[1] == "Needs the secret KEY (--pass-env); the only worker does not have it."
    assert rig.join("b", secrets=("KEY",)).jobs == [job]


def test_a_worker_that_is_short_of_disk(rig, api):
    worker = rig.join("a")
    worker.beat(short_of_disk="3 MiB free in /scratch")
    job = rig.submit()
    assert "a is short of disk (3 MiB free in /scratch)" in api.reason(job)[1]
    assert "short of disk" in api.get("workers/a/")["unavailable"]
    rig.advance(1)
    assert worker.jobs == [job]


def test_workers_busy(rig, api):
    rig.join("a", slots=2, cpus=4)
    rig.submit(requires={"cpus": 3})
    large = rig.submit(requires={"cpus": 2})
    assert api.reason(large) == ("workers_busy", "Needs 2 cpus; the nearest worker, a, has 1 cpu free.")
    small = rig.submit(requires={"cpus": 1})
    assert f"Room is being held on a for job {large}." in api.reason(large)[1]
    assert f"a is held for job {large}" in api.reason(small)[1]
    rig.submit()
    assert api.reason(rig.submit()) == ("workers_busy", "Waiting for a slot: 2 of 2 are busy on a.")


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ({"state": "paused"}, "queue_paused", "Queue a is paused."),
        ({"max_running": 1}, "queue_limit", "Queue a is at its limit: 1 running, and max_running is 1."),
        ({"rate_limit": "1/min"}, "rate_limit", "Queue a is at its rate limit of 1/m: it has just started 1 attempt."),
    ],
)
def test_an_ancestor_queue_holds_it_back(rig, api, setting, code, message):
    api.queue("a.b")
    rig.join("w", slots=4)
    rig.submit(queue="a")
    api.patch("queues/a/", setting)
    job = rig.submit(queue="a.b")
    assert api.reason(job) == (code, message)
    api.patch("queues/a/", {"state": "open", "max_running": None, "rate_limit": None})
    assert api.reason(job)[0] == "starting"
    rig.run()
    assert api.reason(job) == ("running", "Attempt 1 is running on w.")


def test_not_before(rig, api):
    worker = rig.join("w")
    job = rig.submit(not_before="2030-01-01T01:01:00+01:00")
    assert api.reason(job) == ("not_before", "It may not start before 2030-01-01 00:01:00 UTC. Due in 60 s.")
    assert (api.state(job), api.job(job)["next_attempt_at"]) == ("pending", "2030-01-01T00:01:00Z")
    rig.advance(59.9)
    assert worker.jobs == []
    rig.advance(0.1)
    assert worker.jobs == [job]


def test_no_scheduler(rig, api, clock):
    rig.join("w")
    clock.shift(timedelta(minutes=5))
    assert api.reason(api.submit())[0] == "no_scheduler"


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"array": {"size": 3}},
        {"array": {"open": True}, "driver": {"app": "hello"}},
        {"group": {"size": 3}},
        {"service": {"replicas": 2}},
        {"not_before": "2999-01-01T00:00:00Z"},
        {"policy": {"launch.delay": "1000d"}},
        {"requires": {"gpus": 1}},
        {"depends_on": [{"job": None}]},
    ],
)
def test_the_answer_to_a_submission_is_what_a_read_gives(rig, api, fields):
    rig.join("w")
    if "depends_on" in fields:
        fields = {"depends_on": [{"job": api.submit()}]}
    answer = api.post("jobs/", {"app": "hello", **fields})
    assert answer == api.get(f"jobs/{answer['id']}/")
