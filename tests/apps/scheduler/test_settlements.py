import os
import random

import pytest
from django.conf import settings

from apps.jobs.models import Job, TaskMessage
from apps.scheduler.settlements import MOST_BYTES, MOST_FOR_A_WORKER
from controlplane.core.outcomes import Outcome
from controlplane.wire.messages import VERSION, Update, encode
from controlplane.wire.projects import Settled
from tests.support.celery_ends import fail, jobs_from, retry, settle, settlements
from tests.support.projects import ADD, BROKER, join_celery

DAY = 86400


@pytest.fixture
def worker(rig):
    return join_celery(rig)


def cancel(rig, jobs):
    for first in range(0, len(jobs), 50):
        rig.api.post("jobs/actions/", {"action": "cancel", "filter": {"id": jobs[first : first + 50]}})
    rig.run()


def cancelled(rig, worker, count=1, **fields):
    cancel(rig, jobs := jobs_from(worker, count, eta=rig.now.timestamp() + DAY, **fields))
    return jobs


def say_settled(worker, sent):
    requests = {10**6 + each.job: Settled(each.job, each.round) for each in sent}
    worker.rig.channel.send(encode(Update(VERSION, worker.name, worker.incarnation, requests=requests)))


def test_a_crash_is_sent_in_the_pass_that_records_it_and_repeated_until_it_is_settled(rig, api, worker):
    [job] = jobs_from(worker)
    retry(worker, after=0)
    worker.send(worker.report(outcome=Outcome.SIGNAL, signal="SIGKILL"))
    rig.one_pass()
    [sent] = settlements(worker)
    assert (sent.job, sent.envelope, sent.state, sent.outcome) == (job, "again", "failed", "signal")
    assert (sent.exception, sent.error, sent.message) == (None, "", api.reason(job)[1])
    assert api.job(job)["warnings"][0].startswith("Celery has not been told of this end yet")
    rig.advance(2)
    assert settlements(worker) == []
    rig.advance(1)
    assert settlements(worker) == [sent]
    assert [settle(worker, sent).refusal for _ in range(2)] == ["", ""]
    rig.advance(10)
    assert (settlements(worker), api.job(job)["warnings"]) == ([], [])
    assert [event["message"] for event in api.events(job, "settled")] == ["Worker w told Celery of this end."]


def test_a_cancelled_job_is_settled_only_once_its_attempt_has_stopped(rig, api, worker):
    cancel(rig, jobs_from(worker))
    assert settlements(worker) == []
    worker.finish(outcome=Outcome.STOPPED)
    [sent] = settlements(worker)
    assert (sent.state, sent.code, sent.outcome) == ("cancelled", "cancelled", "cancelled")
    settle(worker, sent, "The errback\0 raised KeyError.")
    assert api.events(sent.job, "settled")[0]["message"].endswith("raised KeyError.")


def test_a_policy_edit_that_ends_a_waiting_retry_is_settled_with_its_exception(rig, api, worker):
    jobs_from(worker)
    retry(worker, "OSError")
    api.set_policy("queue:celery", {"retry.rules": [{"action": "fail"}]})
    rig.run()
    [sent] = settlements(worker)
    assert (sent.code, sent.exception.classes[0], sent.error) == ("rule", "OSError", "pickled retry")


def test_the_worker_is_of_that_broker_and_if_possible_declares_the_task_and_is_not_draining(rig, api):
    others = [
        join_celery(rig, "foreign", broker="redis://other.example"),
        rig.join("plain", labels={"celery.broker": BROKER}),
    ]
    ranked = [
        join_celery(rig, "best", queues=("mail",)),
        join_celery(rig, "drained"),
        join_celery(rig, "a-stranger", tasks=()),
    ]
    api.post("workers/drained/drain/")
    cancelled(rig, ranked[0])
    api.patch("queues/celery/", {"state": "paused"})
    for chosen in ranked:
        assert [each for each in ranked + others if settlements(each)] == [chosen]
        assert Job.objects.get().settler == chosen.incarnation
        chosen.is_beating = False
        chosen.beat(leaving=True)
        rig.run()
    assert f"That needs a worker of {BROKER}, and none is online." in api.job(Job.objects.get().pk)["warnings"][0]
    assert len(settlements(join_celery(rig, "late"))) == 1


@pytest.mark.parametrize("has_new_leader", [False, True])
def test_it_stays_with_its_worker_until_that_is_lost(rig, worker, has_new_leader):
    cancelled(rig, worker)
    other, [sent] = join_celery(rig, "other"), settlements(worker)
    worker.is_beating = False
    for _ in range(2):
        if has_new_leader:
            rig.restart_scheduler()
        assert settlements(other) == []
        rig.advance(settings.WORKER_TIMEOUT / 3)
    rig.advance(settings.WORKER_TIMEOUT)
    assert settlements(worker)[-1] == settlements(other)[0] == sent


def test_a_late_settled_from_before_a_retry_by_hand_changes_nothing(rig, api, worker):
    [job] = jobs_from(worker)
    fail(worker)
    [early] = settlements(worker)
    api.post(f"jobs/{job}/retry/")
    settle(worker, early)
    rig.advance(5)
    assert settlements(worker) == []
    worker.finish(outcome=Outcome.TIMEOUT)
    settle(worker, early)
    [late] = settlements(worker)
    assert (late.round, late.outcome, late.error, Job.objects.get().is_unsettled) == (1, "timeout", "", True)
    settle(worker, late)
    api.post(f"jobs/{job}/retry/")
    assert Job.objects.get().is_unsettled


@pytest.mark.parametrize("job", [404, -1, 2**63 + 5])
def test_a_settled_for_no_job_is_answered(worker, job):
    assert not worker.ask(Settled(job, 0)).refusal


def test_a_flood_of_cancels_is_sent_by_degrees_and_holds_up_no_other_end(rig, api, worker):
    gone = join_celery(rig, "gone", broker="redis://other.example")
    orphans = jobs_from(gone, 120, eta=rig.now.timestamp() + DAY)
    gone.is_beating = False
    gone.beat(leaving=True)
    rig.run(), cancel(rig, orphans)
    [job], flood = jobs_from(worker), cancelled(rig, worker, 180)
    sent = settlements(worker)
    assert len(sent) == MOST_FOR_A_WORKER // 2
    fail(worker)
    assert [each.job for each in settlements(worker)] == [job]
    told = []
    while sent:
        told += [each.job for each in sent]
        say_settled(worker, sent)
        rig.one_pass()
        sent = settlements(worker)
        assert len(sent) <= MOST_FOR_A_WORKER // 2
    assert sorted(told) == flood


def test_large_messages_are_sent_one_at_a_time(rig, worker):
    jobs = cancelled(rig, worker, 2, envelope="x" * (MOST_BYTES + 1))
    for job in jobs:
        [sent] = settlements(worker)
        assert sent.job == job
        settle(worker, sent)


def test_retention_keeps_an_unsettled_job_and_takes_its_message_with_it(rig, worker):
    cancelled(rig, worker)
    rig.jump(31 * DAY)
    assert TaskMessage.objects.count() == 1
    settle(worker, settlements(worker)[0])
    rig.jump(601)
    assert (Job.objects.count(), TaskMessage.objects.count()) == (0, 0)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", "2"))))
def test_every_end_is_settled_once_although_messages_are_lost_and_repeated_and_workers_restart(rig, api, seed):
    dice, workers = random.Random(seed), [join_celery(rig, name) for name in "ab"]
    jobs, told = cancelled(rig, workers[0], 130), set()
    for _ in range(100):
        for worker in workers:
            heard = [sent for sent in settlements(worker) if dice.random() < 0.7]
            told |= {sent.job for sent in heard}
            for _ in range(dice.choice([0, 1, 2])):
                say_settled(worker, heard)
        if dice.random() < 0.2:
            rig.restart_scheduler()
        if dice.random() < 0.2:
            (old := workers.pop(0)).is_beating = False
            workers.append(join_celery(rig, old.name, tasks=[ADD], replaces=[old.incarnation]))
        rig.advance(2)
        if not Job.objects.filter(is_unsettled=True).exists():
            break
    assert sorted(told) == jobs
    assert sorted(Job.objects.filter(events__kind="settled").values_list("id", flat=True)) == jobs
