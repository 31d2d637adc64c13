"""What a task shows while it is only sent ahead, and whose times are recorded."""

from datetime import timedelta

import pytest

from apps.jobs.models import Job
from controlplane.core.outcomes import Outcome
from controlplane.wire import messages
from controlplane.wire.messages import VERSION, Update


@pytest.fixture
def worker(rig):
    joined = rig.join("w", takes_ahead=True)
    for _ in range(8):
        rig.submit(), joined.finish()
    return joined


def shown(api, job):
    found = api.get(f"jobs/{job}/")
    return found["state"], found["reason"]["code"], found["started_at"] is not None


def test_a_job_is_pending_until_its_worker_starts_it(rig, api, worker):
    first, second, third = api.submit_many(3)
    rig.run()
    assert [shown(api, job) for job in (first, second)] == [
        ("running", "running", True),
        ("pending", "sent_ahead", False),
    ]
    assert [job["id"] for job in api.all("jobs/?reason=sent_ahead")] == [third, second]
    queue = api.get("queues/default/")
    assert (queue["tasks_running"], queue["tasks_waiting"], queue["slots_wanted"]) == (1, 2, 3)
    worker.finish(first), worker.ready(second), worker.finish(third)
    assert [shown(api, job) for job in (second, third)] == [
        ("running", "running", True),
        ("succeeded", "completed", True),
    ]


def test_an_array_runs_while_only_its_started_tasks_do(rig, api, worker):
    job = rig.submit(array={"size": 6})
    worker.finish(index=0), worker.finish(index=1)
    assert (shown(api, job)[0], Job.objects.get(id=job).counts) == ("running", {"succeeded": 2, "pending": 4})
    api.patch("queues/default/", {"state": "paused"})
    worker.send(*(worker.report(job, Outcome.STOPPED, index, duration=None) for index in range(2, 6)))
    rig.run()
    assert shown(api, job)[:2] == ("pending", "queue_paused")


def test_times_are_the_worker_s_however_long_its_report_waited(rig, api, clock):
    worker, began = rig.join("w"), rig.now
    job = rig.submit()

    def send(at, *reports):
        rig.channel.send(
            messages.encode(Update(VERSION, "w", worker.incarnation, dict(enumerate(reports)), sent_at=at))
        )

    send(500), rig.run()
    clock.shift(timedelta(seconds=3))
    send(503, worker.report(duration=1.5, age=0.5))
    clock.shift(timedelta(seconds=2))
    rig.run()
    stored = Job.objects.get(id=job)
    times = (stored.started_at, stored.ended_at, stored.attempts.get().ended_at, stored.events.last().at)
    assert [(at - began).total_seconds() for at in times] == pytest.approx([1, 2.5, 2.5, 2.5], abs=0.01)
