"""Work that is too large for one pass is done over many, while a small job starts in the next."""

import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.jobs.models import Dependency, Job, Task
from apps.jobs.queries import backlog
from apps.jobs.transitions.control import abandon
from apps.jobs.transitions.unit_of_work import ROWS_AT_ONCE, unit_of_work
from apps.scheduler import incremental
from controlplane.core.outcomes import Outcome
from controlplane.wire import messages
from controlplane.wire.messages import VERSION, Add, Update

pytestmark = pytest.mark.slow

MANY = 2 * ROWS_AT_ONCE + 100
WORDS = {"words": ["x" * 20] * 500}


@pytest.fixture
def small_job_starts(rig, api):
    api.queue("other")
    worker = rig.join("bystander", queues=("other",))

    def in_one_pass():
        job = api.submit(queue="other")
        rig.one_pass()
        has_started = worker.jobs == [job]
        worker.send(worker.report(job))
        return has_started

    return in_one_pass


@pytest.fixture
def wordy(api, monkeypatch):
    monkeypatch.setattr(incremental, "_TIME_IN_A_PASS", 1e-3)  # so that a fast machine too needs several passes
    parameters = {"words": {"type": "list", "default": []}, "name": {"type": "string", "default": ""}}
    api.post("apps/", {"name": "wordy", "command": ["echo", "{{name}}", "{{words}}"], "parameters": parameters})


def named(count):
    return [{"name": f"item number {n}"} for n in range(count)]


def settle(rig):
    while rig.one_pass() == rig.now:
        pass


def test_a_drivers_many_items_are_checked_in_steps_and_added_at_once(rig, api, wordy, small_job_starts):
    worker = rig.join("w")
    job = rig.submit(app="wordy", params=WORDS, array={"open": True}, driver={"app": "hello"})
    request = Add(worker.ticket(worker.number()), json.dumps(named(10_000)), [])
    for _ in range(2):  # the worker repeats it meanwhile
        rig.channel.send(messages.encode(Update(VERSION, "w", worker.incarnation, requests={99: request})))
        assert small_job_starts()
        assert api.job(job)["array"]["size"] == 0
    settle(rig)
    assert [orders.answers[99].count for orders in worker.orders if orders.answers] == [10_000]
    assert api.job(job)["array"]["size"] == 10_000


def test_a_fault_in_a_late_slice_names_its_item_and_adds_nothing(rig, api, wordy):
    worker = rig.join("w")
    job = rig.submit(app="wordy", array={"open": True}, driver={"app": "hello"})
    assert "Item 9001, nme" in worker.add([*named(9000), {"nme": "x"}]).refusal
    assert api.job(job)["array"]["size"] == 0


def test_a_schedule_of_many_items_fires_once_though_the_leader_changes(rig, api, wordy, small_job_starts):
    job = {"app": "wordy", "params": WORDS, "array": {"items": named(20_000)}}
    api.post("schedules/", {"name": "s", "cron": "@hourly", "job": job})
    rig.clock.shift(3600), rig.workers[0].beat(), rig.one_pass()
    assert small_job_starts()
    assert api.all("jobs/?schedule=s") == []
    rig.restart_scheduler(), settle(rig)
    [fired] = api.all("jobs/?schedule=s")
    assert api.get(f"jobs/{fired['id']}/tasks/?page_size=1")["results"][0]["params"] == WORDS | named(1)[0]
    assert fired["array"]["size"] == 20_000


@pytest.mark.parametrize(("outcome", "state"), [(Outcome.SUCCEEDED, "pending"), (Outcome.EXIT, "failed")])
def test_many_dependants_hear_of_an_end_in_batches(rig, api, small_job_starts, outcome, state):
    worker = rig.join("w")
    parent = rig.submit()
    api.queue("later", state="paused")
    api.submit_many(MANY, queue="later", depends_on=[{"job": parent}])
    worker.send(worker.report(parent, outcome))
    assert small_job_starts()
    assert Dependency.objects.filter(result="").exists()
    rig.run()
    assert Job.objects.filter(queue="later", state=state).count() == MANY
    assert not Task.objects.filter(wait="dependency").exists()


def test_a_large_service_is_made_and_cancelled_in_batches(rig, api, small_job_starts):
    job = api.submit(service={"replicas": MANY})
    assert api.counts(job) == {"pending": MANY}
    assert small_job_starts()
    assert Task.objects.filter(job=job).count() < MANY
    rig.run()
    assert Task.objects.filter(job=job, lane__isnull=False).count() == MANY
    api.post(f"jobs/{job}/cancel/")
    assert api.counts(job) == {"cancelled": MANY}
    assert rig.join("w").jobs == []
    assert set(Task.objects.filter(job=job).values_list("state", flat=True)) == {"cancelled"}


def test_a_retry_before_a_cancel_is_carried_through_loses_no_task(rig, api):
    job = rig.submit(service={"replicas": MANY})
    api.post(f"jobs/{job}/cancel/"), api.post(f"jobs/{job}/retry/")
    rig.run()
    assert api.counts(job) == {"pending": MANY}
    assert Task.objects.filter(job=job, lane__isnull=False).count() == MANY


def test_a_bulk_retry_of_a_large_job_is_done_by_the_request(rig, api):
    jobs = [rig.submit(service={"replicas": MANY}), *api.submit_many(3)]
    api.post("jobs/actions/", {"action": "cancel", "filter": {"queue": "default"}}), rig.run()
    action = api.post("jobs/actions/", {"action": "retry", "filter": {"queue": "default"}})
    assert (action["done"], [api.state(job) for job in jobs]) == (4, ["pending"] * 4)


def each_with_its_own_memory(api, count, **fields):
    jobs = [{"app": "hello", "requires": {"memory": f"{1 + n}MiB"}} | fields for n in range(count)]
    return api.post("jobs/bulk/", {"jobs": jobs})["ids"]


@pytest.mark.parametrize("new_scheduler", [False, True])
def test_the_lanes_of_a_paused_queue_leave_the_pass_and_run_in_order_later(rig, api, small_job_starts, new_scheduler):
    api.patch("queues/default/", {"state": "paused"})
    worker = rig.join("w", slots=2, memory=2**40)
    jobs = each_with_its_own_memory(api, 1000)
    assert small_job_starts()
    rig.run()
    assert len(backlog.heads()) <= 200
    with CaptureQueriesContext(connection) as queries:
        rig.one_pass()
    assert sum(len(query["sql"]) for query in queries) < 30_000
    if new_scheduler:
        rig.restart_scheduler()
    api.patch("queues/default/", {"state": "open"}), rig.run()
    started = []
    while len(started) < 160:
        started += worker.jobs
        worker.send(worker.report(), worker.report()), rig.run()
    assert started == jobs[:160]


def test_a_parked_job_takes_room_that_those_before_it_cannot_use(rig, api):
    worker = rig.join("w", slots=2, memory=2**31)
    large = [{"app": "hello", "requires": {"memory": f"{1100 + n}MiB"}} for n in range(600)]
    first, *_, small = api.post("jobs/bulk/", {"jobs": [*large, {"app": "hello"}]})["ids"]
    rig.run()
    assert worker.jobs == [first, small]


def test_a_parked_job_whose_priority_is_raised_goes_first(rig, api):
    worker = rig.join("w", memory=2**40)
    jobs = each_with_its_own_memory(api, 600)
    rig.run()
    api.patch(f"jobs/{jobs[-1]}/", {"priority": 5})
    worker.finish()
    assert worker.jobs == [jobs[-1]]


def test_a_parked_lane_is_not_forgotten_when_its_first_job_is_cancelled_while_it_is_read(rig, api):
    api.patch("queues/default/", {"state": "paused"})
    worker = rig.join("w", slots=500, memory=2**50)
    each_with_its_own_memory(api, 300)
    first, *behind = api.submit_many(3)
    rig.run()
    first_task, cancelled = Task.objects.get(job=first, parked=True).pk, []

    def cancel_before_it_is_read(execute, sql, params, many, context):
        if not cancelled and "max_running, is_capped" in sql and str(first_task) in re.findall(r"\d+", str(params[0])):
            cancelled.append(first), api.post(f"jobs/{first}/cancel/")
        return execute(sql, params, many, context)

    api.patch("queues/default/", {"state": "open"})
    with connection.execute_wrapper(cancel_before_it_is_read):
        rig.run()
    assert (cancelled, set(behind) - set(worker.jobs)) == ([first], set())


def test_an_arrays_max_running_holds_back_no_job_that_was_parked_with_it(rig, api):
    api.patch("queues/default/", {"state": "paused"})
    worker = rig.join("w", slots=2000, memory=2**50)
    each_with_its_own_memory(api, 300), api.submit(array={"size": 1, "max_running": 1}), api.submit_many(600)
    rig.run(), api.patch("queues/default/", {"state": "open"}), rig.run()
    assert len(worker.jobs) == 901


def test_dependants_hear_of_the_end_of_a_job_that_is_given_up_afterwards(rig, api):
    api.queue("later", state="paused")
    api.submit_many(MANY, queue="later", depends_on=[{"job": (parent := api.submit()), "on": "any"}])
    api.post(f"jobs/{parent}/cancel/")
    with unit_of_work([parent], rig.now) as changes:
        abandon(changes, changes.jobs[parent], "an error")
    rig.run()
    assert not Dependency.objects.filter(result="").exists()
