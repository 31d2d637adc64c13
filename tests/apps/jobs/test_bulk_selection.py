"""A bulk action reaches only what was counted, and says what became of each job."""

import random

import pytest

from apps.common import id_sets
from apps.jobs.models import BulkAction, Job
from tests.support.client import Api

LATER = {"not_before": "2999-01-01"}


def preview(api, action="cancel", latest=False, **filters):
    wanted = {"action": action, "filter": filters} | ({"latest": True} if latest else {})
    found = api.post("jobs/actions/preview/", wanted)
    return found, wanted | {"selection": found["selection"]}


def act(api, action, **filters):
    return api.post("jobs/actions/", {"action": action, "filter": filters})


def skips(action):
    assert action["done"] + action["skipped"] == action["matched"]
    return {skip["code"]: skip["count"] for skip in action["skips"]}


@pytest.mark.parametrize("count", [0, 1, 5000, 12_345])
def test_ids_come_back_from_any_point(count):
    ids = sorted(random.Random(count).sample(range(1, 2**40), count))
    for after in (0, *ids[:1], *ids[4999:5001], *ids[-1:]):
        assert list(id_sets.unpack(id_sets.pack(ids), after)) == [each for each in ids if each > after]


def test_a_search_and_the_filters_beside_it_must_all_hold(rig, api):
    rig.join("w", slots=2)
    jobs = [rig.submit() for _ in range(4)]
    assert act(api, "cancel", q="state:pending,running", state="pending")["done"] == 2
    assert list(map(api.state, jobs)) == ["running", "running", "cancelled", "cancelled"]


def test_a_selection_leaves_out_jobs_that_arrive_and_older_ones_that_come_to_match(rig, api):
    worker = rig.join("w")
    older = rig.submit({"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    starts, ended, *counted = (rig.submit() for _ in range(4))
    found, wanted = preview(api, state="pending,backoff")
    worker.fail()
    api.post(f"jobs/{ended}/cancel/")
    newer = api.submit()
    done = api.post("jobs/actions/", wanted)
    assert (found["count"], found["states"]) == (4, {"pending": 4})
    assert list(map(api.state, [older, starts, *counted, newer])) == [
        *("backoff", "running", "cancelled", "cancelled", "pending")
    ]
    assert skips(done) == {"no_longer_matches": 1, "already": 1}
    assert done["summary"] == (
        f"Cancelled 2 jobs. Skipped 1 job: Job {starts} no longer matches the filter. Its state is running. "
        "1 job had been cancelled already."
    )


def test_with_no_preview_the_jobs_are_those_that_matched_at_the_start(rig, api, monkeypatch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 1)
    first, comes_to_match, last = api.submit_many(3, **LATER)
    api.post(f"jobs/{comes_to_match}/cancel/")
    started = act(api, "cancel", state="pending")
    assert started["summary"] == "Cancelled 1 job. The scheduler goes on with the other 1."
    api.post(f"jobs/{comes_to_match}/retry/")
    rig.run()
    assert list(map(api.state, (first, comes_to_match, last))) == ["cancelled", "pending", "cancelled"]


def test_an_action_that_an_earlier_release_left_unfinished_goes_on(rig, api, monkeypatch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 1)
    api.submit_many(3)
    started = act(api, "cancel")
    BulkAction.objects.update(chosen=None)
    later = api.submit()
    rig.run()
    assert (api.get(f"jobs/actions/{started['id']}/")["done"], api.state(later)) == (3, "pending")


def test_a_retry_leaves_alone_what_has_failed_or_been_retried_since_the_preview(rig, api):
    worker = rig.join("w", slots=3)
    same, again, running = (rig.submit() for _ in range(3))
    worker.fail(same), worker.fail(again)
    found, wanted = preview(api, "retry")
    rig.advance(1)
    api.post(f"jobs/{again}/retry/"), rig.run()
    worker.fail(again), worker.fail(running)
    assert (found["count"], found["left_alone"]) == (2, {"running": 1})
    assert skips(api.post("jobs/actions/", wanted)) == {"retried": 1}
    assert list(map(api.state, (same, again, running))) == ["pending", "failed", "failed"]
    assert api.post("jobs/actions/", wanted)["done"] == 0  # as after a double click


def test_no_job_moves_to_a_version_that_came_after_the_preview(rig, api):
    job = api.submit(**LATER)
    api.patch("apps/hello/", {"command": ["two"]})
    _, wanted = preview(api, "use-latest")
    rig.advance(1)
    api.patch("apps/hello/", {"command": ["three"]})
    assert "App hello has got version 3 since" in api.post("jobs/actions/", wanted)["summary"]
    assert api.job(job)["version"] == 1


def test_a_selection_holds_only_for_its_own_action_filter_and_user(api):
    api.submit()
    _, wanted = preview(api, state="pending")
    for caller, change in (
        (api, {"action": "retry"}),
        (api, {"filter": {}}),
        (api, {"selection": "1"}),
        (Api("operator"), {}),
    ):
        assert list(caller.faults("POST", "jobs/actions/", wanted | change)) == ["selection"]
    assert Job.objects.get().state == "pending"


def test_what_was_so_already_and_what_a_pause_still_holds_are_told(rig, api):
    api.queue("etl.night")
    api.patch("queues/etl/", {"state": "paused"})
    api.submit_many(3, queue="etl.night"), api.submit(queue="etl.night", **LATER), api.submit(**LATER)
    assert preview(api, "run-now")[0]["held"] == {"etl": 4}
    hurried = act(api, "run-now")
    assert (skips(hurried), hurried["held"]) == ({"already": 3}, {"etl": 4})
    assert hurried["summary"] == (
        "Ended the wait of 2 jobs. 3 jobs had no timed wait to end. 4 jobs are still held by the paused queue etl."
    )
    act(api, "cancel")
    assert act(api, "cancel")["summary"] == "No job was changed. 5 jobs had been cancelled already."
    assert act(api, "retry")["summary"] == "Retried 5 jobs. 4 jobs are still held by the paused queue etl."


def test_each_reason_for_a_skip_is_counted(rig, api):
    api.queue("shut")
    worker = rig.join("w")
    rig.submit(), worker.finish()
    api.submit_many(2, queue="shut"), api.submit()
    act(api, "cancel", state="pending")
    api.patch("queues/shut/", {"state": "closed"})
    assert skips(act(api, "retry")) == {"queue_closed": 2, "not_retryable": 1}
