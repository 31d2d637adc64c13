from apps.jobs.models import Attempt, Job, Revocation, TaskMessage
from controlplane.wire.projects import Revoke
from tests.support.projects import BROKER, delivery, job_from, join_celery, take


def revoke(worker, *ids, terminate=False, broker=BROKER):
    return worker.ask(Revoke(broker, list(ids), terminate))


def end_of(job):
    return Job.objects.values_list("state", "end_code", "is_unsettled").get(id=job)


def test_a_message_that_arrives_expired_never_runs(rig, api):
    worker = join_celery(rig)
    job = job_from(worker, expires=-1e300)
    assert (end_of(job), worker.jobs) == (("cancelled", "expired", True), [])
    assert api.reason(job)[1] == "Its message expired at 1970-01-01 00:00:00 UTC, before it had started."


def test_a_waiting_job_ends_at_its_expiry_and_a_running_one_goes_on(rig, api):
    worker = join_celery(rig)
    running, waiting = (job_from(worker, expires=rig.now.timestamp() + 5) for _ in range(2))
    assert (rig.one_pass() - rig.now).total_seconds() == 5
    rig.advance(5.1)
    assert (api.state(running), end_of(waiting)) == ("running", ("cancelled", "expired", True))
    worker.finish()
    assert (api.state(running), worker.jobs) == ("succeeded", [])
    assert not TaskMessage.objects.exclude(expires_at=None).exists()


def test_an_expired_job_is_not_retried_except_by_hand(rig, api):
    worker = join_celery(rig)
    api.set_policy("global", {"retry.local": 3, "backoff.base": 0})
    job = job_from(worker, expires=rig.now.timestamp() + 5)
    rig.advance(6), worker.fail()
    assert (end_of(job)[:2], worker.jobs) == (("cancelled", "expired"), [])
    assert api.reason(job)[1].endswith("UTC, so no retry follows.")
    api.post(f"jobs/{job}/retry/"), rig.run()
    assert worker.jobs == [job]


def test_none_starts_when_more_expire_than_a_pass_can_end(rig):
    worker, now = join_celery(rig, slots=600), rig.now.timestamp()
    take(worker, *(delivery(eta=now + 2, expires=now + 3 - number / 1000) for number in range(600)))
    rig.jump(4)
    assert (Job.objects.filter(end_code="expired").count(), Attempt.objects.count()) == (600, 0)


def test_revoking_ends_what_waits_and_lets_an_attempt_run_out(rig, api):
    worker = join_celery(rig)
    api.set_policy("global", {"retry.local": 3, "backoff.base": 0})
    running, waiting = job_from(worker, "running"), job_from(worker, "waiting")
    for _ in range(2):
        assert revoke(worker, "running", "waiting", "absent").unknown == ["absent"]
    assert (api.state(running), end_of(waiting)) == ("running", ("cancelled", "revoked", True))
    assert [event["kind"] for event in api.events(running)].count("revoked") == 1
    worker.fail()
    assert (end_of(running)[:2], worker.jobs) == (("cancelled", "revoked"), [])
    api.post(f"jobs/{waiting}/retry/"), rig.run()
    assert worker.jobs == [waiting]


def test_terminate_stops_the_attempt(rig):
    worker = join_celery(rig)
    job = job_from(worker, "one")
    revoke(worker, "one"), revoke(worker, "one", terminate=True)
    assert end_of(job) == ("cancelled", "revoked", True)
    assert worker.number(job) in [number for orders in worker.orders for number in orders.stops]


def test_a_revoke_leaves_ended_jobs_and_other_brokers_alone(rig, api):
    worker = join_celery(rig)
    done = job_from(worker, "done")
    worker.finish()
    job = job_from(worker, "one")
    assert revoke(worker, "one", "\0", terminate=True, broker="amqp://broker.test//").unknown == ["one", "\0"]
    assert revoke(worker, "done", terminate=True).unknown == []
    assert (api.state(done), api.state(job)) == ("succeeded", "running")


def test_an_id_is_remembered_for_three_hours(rig):
    worker = join_celery(rig)
    revoke(worker, "soon", "late")
    assert (end_of(job_from(worker, "soon")), worker.jobs) == (("cancelled", "revoked", True), [])
    rig.jump(3 * 3600 + 1)
    assert not Revocation.objects.exists()
    assert [job_from(worker, "late")] == worker.jobs


def test_only_what_is_small_and_far_from_its_expiry_is_sent_ahead(rig):
    worker = join_celery(rig, takes_ahead=True)
    for _ in range(10):
        job_from(worker), worker.finish()
    running, ahead = job_from(worker), job_from(worker, "ahead")
    job_from(worker, expires=rig.now.timestamp() + 1, priority=-1)
    job_from(worker, envelope="x" * 5000, priority=-1)
    assert worker.jobs == [running, ahead]
    revoke(worker, "ahead")
    assert any(orders.recall for orders in worker.orders)
