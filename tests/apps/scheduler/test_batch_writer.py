"""One leader writes, and one bad row stops nothing else."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from threading import Event

import pytest
from django.db import connection, transaction
from django.utils import timezone

from apps.catalog.models import Definition
from apps.jobs.models import Attempt, Job, Task
from apps.queues.models import Queue
from apps.scheduler.batch_writer import OUTAGES, BatchWriter
from apps.scheduler.leadership import LeaderElection, LeadershipLost
from apps.workflows.models import Run
from controlplane.core.outcomes import Outcome

on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock, and no timeouts")


@pytest.mark.parametrize("position", [0, 1], ids=["first in its lane", "further back"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda job: Job.objects.filter(id=job).update(policy=["not", "a", "policy"]),
        lambda job: Job.objects.filter(id=job).update(counts="spoiled"),
        lambda job: Job.objects.filter(id=job).update(params=7),
        lambda job: Task.objects.filter(job=job).update(needs={"cpus": "many"}),
        lambda job: Task.objects.filter(job=job).update(failed_on=[1]),
    ],
    ids=["policy", "counts", "params", "needs", "failed_on"],
)
def test_a_job_whose_row_keeps_raising_ends_and_the_others_run(rig, api, caplog, spoil, position):
    jobs = api.submit_many(5)
    spoil(spoiled := jobs.pop(position))
    worker = rig.join("w", slots=5)
    rig.advance(1), rig.advance(1)
    assert sorted(worker.jobs) == jobs
    assert Job.objects.values_list("state", "end_code").get(id=spoiled) == ("failed", "internal_error")
    assert f"Setting aside job {spoiled}" in caplog.text


def test_a_report_that_raises_is_not_confirmed_and_those_beside_it_are(rig, api):
    worker = rig.join("w", slots=2)
    spoiled, healthy = rig.submit(), rig.submit()
    Attempt.objects.filter(job=spoiled).update(spent={"local": "x"})
    bad = worker.report(spoiled, Outcome.EXIT, exit_code=1)
    _, good = worker.send(bad, worker.report(healthy))
    rig.run()
    assert (worker.orders[-1].confirmed_reports, api.state(healthy)) == ([good], "succeeded")
    for _ in range(2):
        worker.send(bad)
        rig.run()
    assert (api.reason(spoiled)[0], api.get("workers/w/")["running"]) == ("internal_error", 0)


def test_a_standby_takes_over_when_the_lease_ends_and_the_old_leader_cannot_write(rig, api, clock):
    rig.join("w")
    standby = LeaderElection()
    assert not standby.acquire(timezone.now())
    clock.shift(timedelta(seconds=10))
    assert standby.acquire(timezone.now())
    job = api.submit()
    with pytest.raises(LeadershipLost):
        rig.scheduler.run_once(timezone.now(), rig.channel.receive(0))
    assert api.attempts(job) == []
    assert not rig.leadership.acquire(timezone.now())


def test_a_leader_that_stops_hands_over_at_once(rig):
    rig.run()
    rig.leadership.release()
    assert LeaderElection().acquire(timezone.now())


def test_a_fault_that_every_job_meets_does_not_end_the_backlog(rig, api):
    api.submit_many(40)
    definition = Definition.objects.get()
    Definition.objects.update(spec={"command": 7})
    worker = rig.join("w", slots=4)
    rig.advance(60)
    assert Job.objects.filter(end_code="internal_error").count() == 10
    definition.save()
    rig.run()
    assert len(worker.jobs) == 4


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
def test_a_leader_that_freezes_inside_a_transaction_is_replaced(settings):
    settings.WORKER_TIMEOUT = 1
    leader = LeaderElection()
    assert leader.acquire(timezone.now())

    def stand_by():
        try:
            return LeaderElection().acquire(timezone.now() + timedelta(minutes=1))
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool, pytest.raises(OUTAGES), leader.fenced():
        assert pool.submit(stand_by).result(30)


@contextmanager
def locked_by_a_request(model, key):
    is_locked, may_go = Event(), Event()

    def request():
        with transaction.atomic():
            model.objects.select_for_update(no_key=True).get(pk=key)
            is_locked.set()
            was_let_go = may_go.wait(30)
        connection.close()
        return was_let_go

    with ThreadPoolExecutor() as pool:
        holding = pool.submit(request)
        is_locked.wait(30)
        try:
            yield
        finally:
            may_go.set()
    assert holding.result(), "The scheduler waited for the lock."


def compute_past(seconds):
    began = time.thread_time()
    while time.thread_time() - began < seconds:
        pass
    Job.objects.exists()


def query_past(seconds):
    with connection.cursor() as cursor:
        cursor.execute("SELECT set_config('statement_timeout', %s, true)", [f"{seconds * 1000:.0f}"])
        cursor.execute("SELECT pg_sleep(30)")


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
@pytest.mark.parametrize("work", [compute_past, query_past])
def test_work_that_times_out_counts_against_its_job_and_is_no_outage(rig, api, work):
    slow, other = api.submit_many(2)
    rig.run()
    rig.leadership.idle_timeout, guard = 0.2, BatchWriter(rig.leadership)
    for _ in range(3):
        done = guard.commit([slow, other], lambda batch: slow in batch and work(0.3), int, rig.now)
        assert [batch for batch, _ in done] == [[other]]
    assert api.reason(slow)[0] == "internal_error"
    assert "does not fit into one transaction" in api.reason(slow)[1]


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
def test_a_job_that_a_request_has_locked_holds_up_no_other_and_its_report_is_kept(rig, api):
    worker = rig.join("w", slots=2)
    locked, free = rig.submit(), rig.submit()
    with locked_by_a_request(Job, locked):
        worker.send(worker.report(locked), worker.report(free))
        later = rig.submit()
        states = [api.state(job) for job in (locked, free, later)]
    assert states == ["running", "succeeded", "running"]
    rig.run()
    assert api.state(locked) == "succeeded"


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
@pytest.mark.parametrize("model", [Job, Queue])
def test_a_schedule_fires_once_a_request_has_let_go_of_what_it_needs(rig, api, model):
    api.patch("queues/default/", {"max_pending": 100})
    api.post("schedules/", {"name": "s", "cron": "* * * * *", "job": {"app": "hello"}, "overlap": "replace"})
    rig.advance(60)
    with locked_by_a_request(model, model.objects.get().pk):
        rig.clock.shift(60), rig.one_pass()
        assert Job.objects.count() == 1
    rig.jump(1)
    assert Job.objects.count() == 2


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
@pytest.mark.parametrize("model", [Job, Run])
def test_a_schedule_replaces_its_run_once_a_request_has_let_go_of_it(rig, api, model):
    api.post("workflows/", {"name": "w", "steps": [{"name": "a", "app": "hello"}]})
    api.post("schedules/", {"name": "s", "cron": "* * * * *", "workflow": "w", "overlap": "replace"})
    rig.advance(60)
    with locked_by_a_request(model, model.objects.get().pk):
        rig.clock.shift(60), rig.one_pass()
        assert Run.objects.count() == 1
    rig.jump(1)
    assert [run["state"] for run in api.all("runs/")] == ["running", "cancelled"]


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
def test_a_step_starts_once_a_request_has_let_go_of_the_job_that_its_run_replaced(rig, api):
    rig.join("w")
    api.post("workflows/", {"name": "w", "steps": [{"name": "a", "app": "hello"}]})
    api.post("schedules/", {"name": "s", "cron": "@yearly", "workflow": "w"})
    api.post("schedules/s/run/"), rig.run()
    api.post("schedules/s/run/", {"overlap": "replace"})
    with locked_by_a_request(Job, stopping := Job.objects.get().pk):
        rig.one_pass(), rig.one_pass()
        assert Job.objects.count() == 1
    rig.run()
    assert api.reason(Job.objects.latest("id").pk)[1] == f"Waiting for job {stopping} to finish stopping."


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
def test_a_bulk_action_goes_on_once_a_request_has_let_go_of_its_job(rig, api, monkeypatch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 2)
    jobs = api.submit_many(4)
    api.post("jobs/actions/", {"action": "cancel", "filter": {"queue": "default"}})
    with locked_by_a_request(Job, jobs[-1]):
        rig.one_pass()
    rig.run()
    assert {api.state(job) for job in jobs} == {"cancelled"}


@on_postgresql
@pytest.mark.django_db(transaction=True, serialized_rollback=True)
def test_a_bulk_retry_goes_on_once_a_request_has_let_go_of_its_queue(rig, api, monkeypatch):
    api.patch("queues/default/", {"max_pending": 100})
    jobs = api.submit_many(4)
    api.post("jobs/actions/", {"action": "cancel", "filter": {"queue": "default"}})
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 2)
    api.post("jobs/actions/", {"action": "retry", "filter": {"queue": "default"}})
    with locked_by_a_request(Queue, "default"):
        rig.one_pass()
        assert api.state(jobs[-1]) == "cancelled"
    rig.run()
    assert {api.state(job) for job in jobs} == {"pending"}
