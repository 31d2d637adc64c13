import math

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.wire import messages
from controlplane.wire.messages import VERSION, Started, Update, WorkDone


def tell(worker, *work, index=None, **fields):
    serials = worker.send(Started(worker.ticket(worker.number(index=index)), work_done=WorkDone(*work), **fields))
    worker.rig.run()
    return serials


def progress(done, total=None, message=""):
    return {"done": done, "total": total, "message": message}


def test_a_job_shows_the_progress_of_its_latest_attempt(rig, api):
    worker, job = rig.join("w"), rig.submit({"retry.local": 1, "backoff.base": 0})
    assert api.job(job)["progress"] is None
    tell(worker, 1, 8, "reading")
    assert api.job(job)["progress"] == api.all("jobs/")[0]["progress"] == progress(1, 8, "reading")
    worker.fail(work_done=WorkDone(2.5, 8))
    assert api.job(job)["progress"] is None
    tell(worker, 7)
    worker.finish()
    assert [attempt["progress"] for attempt in api.attempts(job)] == [progress(2.5, 8), progress(7)]
    assert api.job(job)["progress"] == progress(7)


def test_a_late_report_is_confirmed_and_changes_nothing_but_progress_may_go_back(rig, api):
    worker, job = rig.join("w"), rig.submit()
    for serials, shown in (({100: 5, 99: 4}, 5), ({98: 3}, 5), ({101: 0}, 0)):
        reports = {serial: Started(worker.ticket(1), work_done=WorkDone(done)) for serial, done in serials.items()}
        rig.channel.send(messages.encode(Update(VERSION, "w", worker.incarnation, reports)))
        rig.run()
        assert (api.job(job)["progress"]["done"], worker.orders[-1].confirmed_reports) == (shown, list(serials))


@pytest.mark.parametrize("work", [(math.nan,), (1, math.inf), (-1, 5)])
def test_progress_that_is_no_amount_is_ignored(rig, api, work):
    worker, job = rig.join("w"), rig.submit()
    tell(worker, 1, 2, "a\0b")
    assert tell(worker, *work) == worker.orders[-1].confirmed_reports
    assert api.job(job)["progress"] == progress(1, 2, "a\ufffdb")


@pytest.mark.parametrize("ready_after", [0, None])
def test_the_progress_of_many_tasks_is_one_write_and_reads_no_job(rig, api, ready_after):
    worker = rig.join("w", slots=20)
    api.submit_many(20), rig.run()
    for done in (1, 2):
        worker.send(*(Started(worker.ticket(n), 0, ready_after, WorkDone(done + n)) for n in worker.holds))
        with CaptureQueriesContext(connection) as queries:
            rig.one_pass()
    statements = [query["sql"] for query in queries]
    assert sum("UPDATE jobs_attempt" in sql for sql in statements) == 1
    assert not [sql for sql in statements if 'FROM "jobs_job" WHERE id' in sql]
    assert sorted(job["progress"]["done"] for job in api.all("jobs/")) == list(range(3, 23))


def test_an_array_counts_its_ended_tasks(rig, api):
    worker, job = rig.join("w", slots=3), rig.submit(array={"size": 4, "tolerated_failures": 1})
    worker.finish(), worker.fail()
    tell(worker, 9, 10)
    assert api.job(job)["progress"] == progress(2, 4)


def test_what_a_driver_reports_stands_for_its_job(rig, api):
    worker, job = rig.join("w"), rig.submit(array={"open": True}, driver={"app": "hello"})
    assert api.job(job)["progress"] == progress(0)
    tell(worker, 2, 5, "round 3", index=-1)
    assert api.job(job)["progress"] == progress(2, 5, "round 3")


@pytest.mark.parametrize(
    ("kind", "shown"), [({"group": {"size": 2}}, progress(1, 3)), ({"service": {"replicas": 2}}, None)]
)
def test_rank_0_speaks_for_a_group_and_nobody_for_a_service(rig, api, kind, shown):
    worker, job = rig.join("w", slots=2), rig.submit(**kind)
    tell(worker, 1, 3, index=0), tell(worker, 2, 3, index=1)
    assert api.job(job)["progress"] == shown
