from datetime import timedelta

import pytest

from apps.jobs.models import Event

GPU = {"labels": {"gpu": "a100"}}


def backoff(**values):
    return {f"scheduling_backoff.{name}": value for name, value in values.items()}


@pytest.fixture
def standing(rig, api):
    """After some more passes: the job's misses, and whether it is in scheduling backoff."""

    def after(passes, job):
        for _ in range(passes):
            rig.one_pass()
        misses = rig.scheduler.dispatcher.scheduling_backoff.misses_of(job)
        return misses.count, api.reason(job)[0] == "scheduling_backoff"

    return after


def test_backoff_starts_on_the_visit_after_the_threshold(rig, api, clock, standing):
    api.set_policy("global", backoff(enabled=True, interval="100ms", missed_threshold=3))
    rig.join("plain")
    job = api.submit(requires=GPU)
    assert standing(3, job) == (3, False)
    assert standing(1, job) == (0, True)
    clock.shift(timedelta(milliseconds=99))
    assert standing(5, job) == (0, True)
    clock.shift(timedelta(milliseconds=2))
    assert standing(1, job) == (1, False)
    assert rig.join("fit", **GPU).jobs == [job]
    assert standing(0, job) == (0, False)


@pytest.mark.parametrize("setting", [{"max_running": 1}, {"rate_limit": "1/h"}, {"state": "paused"}, None])
def test_a_queue_s_limit_a_pause_and_busy_slots_are_no_miss(rig, api, standing, setting):
    api.set_policy("global", backoff(enabled=True))
    rig.join("w", slots=2 if setting else 1)
    rig.submit()
    api.patch("queues/default/", setting or {})
    assert [standing(10, job) for job in (api.submit(), api.submit(requires=GPU))] == [(0, False)] * 2


def test_waiting_for_held_room_is_no_miss(rig, api, standing):
    api.set_policy("global", backoff(enabled=True))
    rig.join("w", slots=4, cpus=4)
    _, large, small = (rig.submit(requires={"cpus": cpus}) for cpus in (1, 4, 1))
    assert [standing(10, job) for job in (large, small)] == [(0, False)] * 2


def test_each_queue_follows_its_own_settings_as_they_are_edited(rig, api, clock, standing):
    def visits_until_backoff():
        """By queue, with the interval that each got."""
        jobs = {queue: api.submit(queue=queue, requires=GPU) for queue in queues}
        found = {}
        for visit in range(1, 53):
            rig.one_pass()
            for event in Event.objects.filter(kind="scheduling_backoff", job__in=jobs.values()):
                found.setdefault(event.job.queue, (visit, event.data["interval"]))
        for job in jobs.values():
            api.post(f"jobs/{job}/cancel/")
        rig.run()
        return found

    queues = [api.queue(name)["name"] for name in ("a.a1", "a.a2", "b.b1", "b.b2")]
    rig.join("plain")
    api.set_policy("queue:a.a1", backoff(enabled=True, interval="10s", missed_threshold=50))
    api.set_policy("queue:b.b2", backoff(enabled=True))
    assert visits_until_backoff() == {"a.a1": (51, 10), "b.b2": (4, 3)}
    api.set_policy("global", backoff(enabled=True, interval="5s", missed_threshold=5))
    api.set_policy("queue:a.a1", backoff(enabled=False))
    assert visits_until_backoff() == {"a.a2": (6, 5), "b.b1": (6, 5), "b.b2": (6, 5)}


@pytest.mark.parametrize("edit", [backoff(enabled=False), backoff(interval=1)])
def test_an_edit_frees_a_job_that_is_set_aside(rig, api, standing, edit):
    api.set_policy("global", backoff(enabled=True, interval="1h"))
    rig.join("plain")
    job = api.submit(requires=GPU)
    assert standing(4, job) == (0, True)
    rig.advance(2)
    assert [found["id"] for found in api.all("jobs/?reason=scheduling_backoff")] == [job]
    assert api.all("jobs/?reason=no_matching_worker") == []
    api.set_policy("global", edit)
    assert not standing(1, job)[1]


def test_a_worker_that_fits_frees_the_job_at_once_and_no_retry_was_spent(rig, api, standing):
    api.set_policy("global", backoff(enabled=True, interval="1h"))
    rig.join("plain")
    job = api.submit(requires=GPU)
    assert standing(4, job) == (0, True)
    assert rig.join("fit", **GPU).jobs == [job]
    assert [attempt["number"] for attempt in api.attempts(job)] == [1]


def test_repeated_backoffs_fold_into_one_entry(rig, api, standing):
    api.set_policy("global", backoff(enabled=True, missed_threshold=1))
    rig.join("plain")
    job = api.submit(requires=GPU)
    for _ in range(5):
        standing(2, job)
        rig.clock.shift(timedelta(seconds=3))
    _, entry = api.events(job)
    assert entry["data"]["count"] == 5
    assert entry["message"] == "Set aside 5 times, for 3 s. Needs gpu=a100; the only worker does not have it."


def test_after_a_reput_the_settings_are_those_of_the_queue_that_it_is_in(rig, api, standing):
    api.queue("b")
    api.set_policy("queue:b", backoff(enabled=True))
    worker = rig.join("w", queues=("default",))
    job = rig.submit({"retry.reput": 1, "retry.reput_queues": ["b"], "backoff.base": 0})
    worker.fail()
    assert standing(4, job)[1]
