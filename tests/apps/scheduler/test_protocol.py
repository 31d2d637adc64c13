from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from apps.jobs.models import Attempt
from controlplane.core.outcomes import Outcome
from controlplane.wire.channel import LOGS, UPDATES
from controlplane.wire.messages import AssignmentId, Finished, Started


def confirmed(worker):
    return [serial for orders in worker.orders for serial in orders.confirmed_reports]


def test_a_batch_is_one_message_and_costs_no_query_for_each_attempt(rig, api):
    def round_trip(count):
        api.submit_many(count)
        with CaptureQueriesContext(connection) as captured:
            rig.one_pass()
            assert len(worker.orders[-1].assignments) == count
            worker.send(*[worker.report() for _ in range(count)])
            rig.one_pass()
        return len(captured)

    worker = rig.join("w", slots=30)
    round_trip(10)  # from then on the app's pace is known, and each pass asks whether to send ahead
    assert round_trip(20) == round_trip(2)


def test_an_assignment_that_a_heartbeat_lacks_is_sent_again_unchanged(rig, api):
    worker = rig.join("w")
    job = rig.submit({"attempt.timeout": 5})
    lost, worker.holds = worker.holds, {}
    api.set_policy(f"job:{job}", {"attempt.timeout": 6})
    rig.advance(1)
    assert (worker.holds, len(api.attempts(job))) == (lost, 1)


def test_a_repeated_finish_counts_once_and_is_confirmed_each_time(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 5, "backoff.base": 0})
    report = worker.report(outcome=Outcome.EXIT, exit_code=1)
    serials = worker.send(report, report)
    rig.run()
    serials += worker.send(report)
    rig.run()
    assert (api.outcomes(job), confirmed(worker)) == (["exit", None], serials)


@pytest.mark.parametrize("same_pass", [True, False])
def test_a_start_that_arrives_after_its_finish_changes_nothing(rig, api, same_pass):
    worker = rig.join("w")
    job = rig.submit()
    worker.send(worker.report())
    if not same_pass:
        rig.run()
    worker.send(Started(worker.ticket(1)))
    rig.run()
    assert api.outcomes(job) == ["succeeded"]


def test_reports_of_unknown_attempts_and_garbage_change_nothing(rig, api):
    worker = rig.join("w")
    job = rig.submit()
    for key in (UPDATES, LOGS):
        rig.redis.client.rpush(key, b"\x00garbage")
    serials = worker.send(
        *(Finished(t, Outcome.SUCCEEDED) for t in (worker.ticket(99), AssignmentId("earlier\x00", 1)))
    )
    rig.run()
    assert (api.state(job), confirmed(worker)) == ("running", serials)


def test_text_that_postgresql_would_refuse_does_not_block_a_report(rig, api):
    worker = rig.join("w")
    job = rig.submit()
    worker.finish(outcome=Outcome.LAUNCH_ERROR, detail="no\x00such program")
    assert "no\ufffdsuch program" in api.reason(job)[1]


def test_the_database_allows_one_live_attempt_for_each_task(rig):
    rig.join("w"), rig.submit()
    twin = Attempt.objects.defer(None).get()
    twin.pk, twin.number, twin.assignment = None, 2, 2
    with pytest.raises(IntegrityError), transaction.atomic():
        twin.save()


def test_numbers_are_not_reused_after_the_database_is_restored(rig, api):
    worker = rig.join("w")
    job = rig.submit({"backoff.base": 0})
    worker.holds.clear()
    worker.beat(watermark=40, highest=41)
    rig.run()
    assert (api.outcomes(job), list(worker.holds)) == (["lost", None], [42])


def test_a_second_live_worker_of_the_same_name_is_refused(rig, api):
    first = rig.join("w", host="one")
    job = rig.submit()
    second = rig.join("w", host="two")
    rig.advance(2), rig.advance(2)
    assert "already running on one" in second.orders[-1].refusal
    assert (first.jobs, api.outcomes(job), api.get("workers/w/")["host"]) == ([job], [None], "one")


def test_a_newcomer_takes_the_name_of_a_dead_worker_elsewhere_once_that_is_lost(rig, api, caplog):
    caplog.set_level("INFO", "apps.scheduler.heartbeats")
    rig.join("w", host="one").is_beating = False
    second = rig.join("w", host="two")
    rig.advance(40)
    assert caplog.text.count("A new worker waits for the name w") == 1
    assert not any(orders.refusal for orders in second.orders)
    assert api.get("workers/w/")["host"] == "two"


def test_a_restart_replays_its_spool_before_the_rest_is_lost(rig, api):
    old = rig.join("w", slots=2)
    finished, unfinished = rig.submit(), rig.submit({"backoff.base": 0})
    old.is_beating = False
    new = type(old)(rig, "w", slots=2, replaces=[old.incarnation])
    rig.workers[:] = [new]
    old.beat()
    new.beat(old.report(finished))
    rig.run()
    assert (api.outcomes(finished), api.outcomes(unfinished)) == (["succeeded"], ["lost", None])
    assert new.jobs == [unfinished]
    assert not rig.redis.client.exists(old.queue)


def test_a_late_heartbeat_does_not_bring_back_a_worker_that_left(rig, api, clock):
    worker = rig.join("w")
    job = rig.submit()
    worker.holds.clear()
    worker.beat()
    late = rig.redis.client.lpop(UPDATES)
    worker.beat(leaving=True)
    rig.redis.client.rpush(UPDATES, late)
    clock.shift(timedelta(seconds=1))
    rig.run()
    assert api.get("workers/w/")["state"] == "offline"
    assert (api.outcomes(job), api.state(job)) == (["stopped"], "pending")
