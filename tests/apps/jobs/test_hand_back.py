"""The server's side of `mulligan celery hand-back`."""

from datetime import datetime, timedelta

import pytest

from apps.jobs.models import Job, TaskMessage
from apps.jobs.services.hand_back import BATCH
from tests.support import celery_ends
from tests.support.projects import ADD, BROKER, delivery, job_from, join_celery, take

ROUTE = "celery/hand-back/"


@pytest.fixture
def worker(rig, api):
    return join_celery(rig, queues=("celery", "mail"))


def leave(rig, worker):
    worker.beat(leaving=True, draining=True)
    rig.run()


def exchange(api, **fields):
    return api.post(ROUTE, {"broker": BROKER, **fields})


def done(entries):
    return [{"job": entry["job"], "round": entry["round"]} for entry in entries]


def test_a_job_is_given_out_as_it_stands_and_ends_settled_only_once_it_is_published(rig, api, worker):
    retrying = job_from(worker, queue="mail", priority=3)
    celery_ends.retry(worker, envelope="again", after=600)
    due_at = rig.now + timedelta(seconds=600)
    api.queue("celery", state="paused")
    due = job_from(worker, envelope="first")
    leave(rig, worker)
    first, second = messages = exchange(api)["messages"]
    assert first.items() >= {"job": retrying, "queue": "mail", "priority": 3, "envelope": "again"}.items()
    assert datetime.fromisoformat(first["eta"]) == due_at
    assert second.items() >= {"job": due, "envelope": "first", "eta": None}.items()
    assert exchange(api)["messages"] == messages

    for _ in range(2):
        last = exchange(api, published=done(messages), after=due)
        assert (last["next"], last["overtaken"], last["summary"]["waiting"]) == (None, [], {})
    assert [(api.state(job), api.reason(job)[0]) for job in (retrying, due)] == [("cancelled", "handed_back")] * 2
    assert len(api.all("jobs/?reason=handed_back")) == 2
    assert not celery_ends.settlements(join_celery(rig, "later"))
    assert api.all("audit/")[0]["action"] == "celery.hand-back"


def test_it_is_refused_while_a_worker_of_that_broker_is_online(rig, api, worker):
    job_from(worker, eta=rig.now.timestamp() + 60)
    refusal = api.send("POST", ROUTE, {"broker": BROKER})
    assert (refusal.status_code, "online (w)" in refusal.content.decode()) == (409, True)
    dry = exchange(api, dry_run=True)
    assert (dry["workers"], dry["messages"], dry["summary"]["waiting"]) == (["w"], [], {"celery": 1})
    assert exchange(api, broker="redis://other.test:6379/0")["summary"]["other_brokers"] == {BROKER: 1}


def test_a_worker_that_joins_midway_stops_it_but_what_was_published_is_recorded(rig, api, worker):
    job_from(worker, eta=rig.now.timestamp() + 60)
    api.patch("queues/celery/", {"state": "paused"})
    job_from(worker)
    leave(rig, worker)
    messages = exchange(api)["messages"]
    api.patch("queues/celery/", {"state": "open"})
    [started] = join_celery(rig, "back").jobs
    answer = exchange(api, published=done(messages))
    assert (answer["workers"], answer["overtaken"], answer["summary"]["running_jobs"]) == (
        ["back"],
        [started],
        [started],
    )
    assert [api.state(message["job"]) for message in messages] == ["cancelled", "running"]


def test_batches_keep_to_the_chosen_queues_and_the_summary_says_what_is_left(rig, api, worker):
    later = {"eta": rig.now.timestamp() + 60}
    take(worker, *(delivery(**later) for _ in range(BATCH + 1)), delivery(queue="mail", **later))
    leave(rig, worker)
    api.submit(app=ADD, queue="celery")
    first = exchange(api, queues=["celery"])
    second = exchange(api, queues=["celery"], after=first["next"], published=done(first["messages"]))
    left = exchange(api, queues=["celery"], after=second["next"], published=done(second["messages"]))["summary"]
    assert (len(first["messages"]), len(second["messages"])) == (BATCH, 1)
    assert left.items() >= {"waiting": {}, "in_other_queues": 1, "without_message": 1}.items()


def test_an_end_that_celery_has_not_heard_of_is_given_out_as_a_settlement(rig, api, worker):
    job = job_from(worker, eta=rig.now.timestamp() + 60)
    leave(rig, worker)
    api.post(f"jobs/{job}/cancel/")
    [settlement] = exchange(api)["settlements"]
    assert (settlement["job"], settlement["state"]) == (job, "cancelled")
    assert exchange(api, settled=done([settlement]))["summary"]["unsettled"] == 0
    assert not Job.objects.get().is_unsettled


def test_a_message_that_comes_back_to_mulligan_is_a_new_job_unless_it_is_the_same_delivery(rig, api, worker):
    job_from(worker, "parent", digest="of the parent")
    worker.finish()
    child = {"parent_id": "parent", "eta": rig.now.timestamp() + 60}
    job_from(worker, "child", tag="first", **child)
    leave(rig, worker)
    exchange(api, published=done(exchange(api)["messages"]))
    again, counts = join_celery(rig, "again"), []
    for tag in ("first", "second"):
        take(again, delivery("child", tag=tag, **child))
        counts.append(TaskMessage.objects.filter(celery_id="child").count())
    assert counts == [1, 2]
