import pytest

from controlplane.core.outcomes import Outcome
from controlplane.wire.messages import Join, Load, Progress, Save

FOUR, DRIVER = {"size": 4}, {"app": "hello"}
RESTART = {"group.restarts": 1, "backoff.base": "5s", "backoff.jitter": "none"}


def stop_all(*workers):
    for worker in workers:
        for _ in list(worker.holds):
            worker.finish(outcome=Outcome.STOPPED)


def env(worker, name, index=None):
    return worker.holds[worker.number(index=index)].env[name]


def test_room_for_all_is_taken_at_once_and_members_are_sent_when_the_driver_is_ready(rig, api):
    first = rig.join("a", slots=4)
    job = rig.submit(group=FOUR, driver=DRIVER)
    assert api.reason(job)[1].startswith("Needs room for 4 members and its driver at once; even when idle")
    second = rig.join("b")
    other = rig.submit()
    rig.advance(10)
    assert (first.indexes + second.indexes, api.reason(other)[0]) == ([-1], "workers_busy")
    rig.holder(job).ready()
    assert sorted(first.indexes + second.indexes) == [-1, 0, 1, 2, 3]


def test_the_driver_and_the_members_each_go_where_they_fit(rig, api):
    small, gpus = rig.join("small", slots=2), rig.join("gpus", slots=2, gpus=("0", "1"))
    rig.submit(group={"size": 2}, requires={"gpus": 1}, driver=DRIVER)
    small.ready()
    assert [held.gpus for held in gpus.holds.values()] == [["0"], ["1"]]


def test_a_replacement_goes_before_all_else_and_prefers_another_worker(rig, api):
    first = rig.join("a", slots=2)
    job = rig.submit(group={"size": 2})
    rig.submit(priority=9)
    first.fail_to_start(index=1)
    assert first.jobs == [job, job]
    second = rig.join("b", slots=2)
    first.fail_to_start(index=1)
    assert (second.indexes[-1], second.jobs[-1], api.job(job)["group"]["replacements"]) == (1, job, 2)


def test_rank_0_is_replaced_on_its_own_host(rig, api):
    first = rig.join("a1", host="A", slots=2)
    rig.submit(group={"size": 2})
    rig.join("b", slots=9)
    sibling = rig.join("a2", host="A")
    first.fail_to_start(index=0)
    assert (sibling.indexes, env(sibling, "MASTER_ADDR"), first.indexes) == ([0], "A", [1])


def test_without_rank_0_s_host_all_start_again_for_one_replacement(rig, api):
    first, second = rig.join("a"), rig.join("b")
    job = rig.submit(group={"size": 2})
    first.is_beating = False
    third = rig.join("c")
    rig.advance(30)
    assert (third.holds, api.reason(job)[0]) == ({}, "stopping")
    stop_all(second)
    assert (env(second, "MASTER_ADDR"), env(third, "MASTER_ADDR")) == ("b", "b")
    assert api.job(job)["group"] == {"size": 2, "generation": 2, "replacements": 1, "restarts": 0}


@pytest.mark.parametrize(("index", "code"), [(1, "member_failed"), (-1, "driver_failed")])
def test_a_failure_after_ready_ends_the_job_whatever_the_retry_keys_say(rig, api, index, code):
    worker = rig.join("w", slots=5)
    job = rig.submit({"retry.local": 5, "limits.process_failures": 1}, group=FOUR, driver=DRIVER)
    worker.ready()
    worker.fail(index=index)
    [news] = worker.orders[-1].groups.values()
    assert (api.reason(job)[0], len(worker.orders[-1].stops), list(news.gone)) == (code, 4, [index])


def test_a_restart_waits_for_all_to_stop_and_for_its_backoff_and_is_a_new_generation(rig, api):
    worker = rig.join("w", slots=9)
    job = rig.submit(RESTART, group=FOUR)
    old = worker.holds[1].group.rendezvous
    worker.finish(index=3), worker.fail(index=2), worker.fail(index=1)
    assert (api.state(job), api.reason(job)[0]) == ("backoff", "stopping")
    stop_all(worker)
    rig.advance(9)
    assert (worker.holds, api.reason(job)[0]) == ({}, "retry_backoff")
    rig.advance(1)
    assert (worker.indexes, env(worker, "MULLIGAN_GENERATION")) == ([0, 1, 2, 3], "2")
    assert old not in {held.group.rendezvous for held in worker.holds.values()}
    assert api.outcomes(job)[:4] == ["stopped", "stopped", "exit", "succeeded"]
    worker.fail()
    assert api.reason(job)[1].endswith("its restarts are used (1 of 1).")


@pytest.mark.parametrize(("edit", "state"), [({"backoff.base": 0}, "running"), ({"group.restarts": 0}, "failed")])
def test_an_edit_reaches_a_restart_that_waits(rig, api, edit, state):
    worker = rig.join("w", slots=4)
    job = rig.submit(RESTART, group=FOUR)
    worker.fail(), stop_all(worker)
    api.set_policy(f"job:{job}", edit)
    rig.run()
    assert api.state(job) == state


def test_a_drain_restarts_the_group_at_no_cost(rig, api):
    worker = rig.join("w", slots=4)
    job = rig.submit(group=FOUR)
    stop_all(worker)
    assert api.job(job)["group"] == {"size": 4, "generation": 2, "replacements": 0, "restarts": 0}


def test_a_manual_retry_runs_every_rank_again_with_fresh_budgets(rig, api):
    worker = rig.join("w", slots=4)
    job = rig.submit({"group.failed_fraction": 0.25}, group=FOUR)
    worker.finish(), worker.fail_to_start(), worker.fail_to_start()
    api.post(f"jobs/{job}/retry/")
    stop_all(worker)
    assert (worker.indexes, api.job(job)["group"]["replacements"]) == ([0, 1, 2, 3], 0)


def test_the_allocation_timeout_runs_only_while_room_is_lacking(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit({"group.allocation_timeout": 20}, group={"size": 2}, not_before="2030-01-01T00:00:30")
    rig.advance(60)
    api.post("workers/w/drain/")
    worker.fail_to_start(index=1)
    rig.advance(19)
    assert api.state(job) == "running"
    rig.advance(1)
    assert api.reason(job)[0] == "allocation_timeout"
    assert api.reason(job)[1].endswith("w is draining.")


@pytest.mark.parametrize("limit", [None, 4], ids=["slots", "the queue's limit"])
def test_a_stream_of_small_jobs_does_not_starve_a_group(rig, api, limit):
    api.patch("queues/default/", {"max_running": limit})
    worker = rig.join("w", slots=5)
    api.submit_many(4), rig.run()
    job = rig.submit(group=FOUR)
    rig.advance(1)
    later = api.submit_many(20)
    for _ in range(3):
        worker.finish()
    assert f"held for job {job}" in api.reason(later[-1])[1]
    worker.finish()
    assert worker.jobs.count(job) == 4


def test_small_jobs_use_the_room_that_a_waiting_group_will_not_need(rig, api):
    worker = rig.join("w", slots=6)
    running, waiting = rig.submit(group=FOUR), rig.submit(group=FOUR)
    rig.advance(100)
    small = api.submit_many(9)
    rig.run()
    assert worker.jobs == [running] * 4 + small[:2]
    for _ in range(4):
        worker.finish(running)
    assert worker.jobs == small[:2] + [waiting] * 4


def test_a_group_that_services_leave_no_room_for_blocks_nobody(rig, api):
    worker = rig.join("w", slots=4)
    rig.submit(service={}), rig.submit(group=FOUR)
    small = api.submit_many(3)
    rig.run()
    assert worker.jobs[1:] == small


def test_a_member_that_has_joined_is_not_replaced_and_peers_hear_how_far_one_got(rig, api):
    worker = rig.join("w", slots=2)
    job = rig.submit(group={"size": 2})
    worker.finish(index=0, progress=Progress(3, 0))
    assert not worker.ask(Join(worker.ticket(2))).refusal
    assert [news.gone for news in worker.orders[-1].groups.values()] == [{0: Progress(3, 0)}]
    worker.is_beating = False
    rig.advance(30)
    assert api.reason(job)[0] == "member_failed"


def test_a_checkpoint_is_shared_and_neither_a_late_copy_nor_an_old_generation_overwrites_it(rig, api):
    worker = rig.join("w", slots=2)
    rig.submit(RESTART | {"backoff.base": 0}, group={"size": 2})
    assert worker.ask(Load(worker.ticket(1))).data is None
    for serial, data in ((1001, b"one"), (1002, b"two\x00"), (1001, b"one")):
        worker.ask(Save(worker.ticket(1), data), serial)
    worker.fail(), worker.finish(outcome=Outcome.STOPPED)
    assert worker.ask(Save(worker.ticket(2), b"stale")).refusal
    assert worker.ask(Load(worker.ticket(4))).data == b"two\x00"


def test_a_group_is_limited_in_size(api):
    assert "1,024 or less" in api.faults("POST", "jobs/", {"app": "hello", "group": {"size": 1025}})["group.size"]


def churn(rig, worker, keep, turns=12):
    """Each second the oldest attempt ends that is of none of these jobs."""
    for _ in range(turns):
        rig.jump(1)
        if others := [job for job in worker.jobs if job not in keep]:
            worker.finish(others[0])


@pytest.mark.parametrize("obstacle", ["two sizes", "a long group", "a hopeless group", "another queue's turn"])
def test_a_group_gets_its_room_in_spite_of(rig, api, obstacle):
    api.queue("b")
    worker, keep = rig.join("w", slots=8, cpus=8), []
    if obstacle == "a long group":
        keep.append(rig.submit(group={"size": 2}))
        rig.advance(61)
    elif obstacle != "two sizes":
        keep.append(rig.submit(service={"replicas": 2}))
    queue = "b" if obstacle == "another queue's turn" else "default"
    api.submit_many(8, queue=queue, requires={"cpus": 1}), rig.run()
    if obstacle == "a hopeless group":
        rig.submit(group={"size": 7})
    job = rig.submit(group={"size": 6}, requires={"cpus": 1})
    api.post("jobs/bulk/", {"jobs": [{"app": "hello", "queue": queue, "requires": {"cpus": c}} for c in (1, 0.9) * 20]})
    churn(rig, worker, [*keep, job])
    assert worker.jobs.count(job) == 6


@pytest.mark.parametrize("obstacle", ["a driver", "its rate limit", "a service within its limit"])
def test_a_group_that_cannot_start_does_not_idle_the_cluster_because_of(rig, api, obstacle):
    limits = {"its rate limit": {"rate_limit": "4/h"}, "a service within its limit": {"max_running": 4}}
    api.queue("b", **limits.get(obstacle, {}))
    worker = rig.join("w", slots=4 if obstacle == "a driver" else 9)
    if obstacle == "a driver":
        other = rig.submit(array={"size": 3}, driver=DRIVER)
    else:
        rig.submit(queue="b", service={})
    rig.submit(queue="b", group=FOUR)
    rig.advance(1)
    if obstacle == "a driver":
        worker.ready()
    else:
        other = rig.submit(queue="default" if obstacle == "its rate limit" else "b", array={"size": 3})
    assert worker.indexes[-3:] == [0, 1, 2]
    assert worker.jobs[-3:] == [other] * 3


def test_an_edit_while_the_members_stop_reaches_the_restart(rig, api):
    worker = rig.join("w", slots=4)
    job = rig.submit(RESTART, group=FOUR)
    worker.fail()
    api.set_policy(f"job:{job}", {"group.restarts": 0}), rig.run()
    stop_all(worker)
    assert api.reason(job)[0] == "member_failed"
