"""Scripted workers with a Celery project, and the messages that they deliver."""

import uuid
from contextlib import closing

from apps.jobs.models import TaskMessage
from controlplane.wire.channel import Channel
from controlplane.wire.messages import VERSION, Update, encode
from controlplane.wire.projects import Delivery, Take
from tests.support.waiting import until

BROKER = "redis://broker.test:6379/0"
ADD = "shop.tasks.add"


def join_celery(rig, name="w", tasks=(ADD,), queues=("celery",), broker=BROKER, **offer):
    labels = {"celery.broker": broker}
    return rig.join(name, runs=("celery",), tasks=frozenset(tasks), queues=tuple(queues), labels=labels, **offer)


def delivery(celery_id=None, task=ADD, queue="celery", **fields):
    celery_id = str(uuid.uuid4()) if celery_id is None else celery_id
    return Delivery(celery_id, task, queue, **{"envelope": f"envelope of {celery_id!a}", "digest": "digest"} | fields)


def take(worker, *deliveries, serial=None):
    return worker.ask(Take(worker.offer.labels["celery.broker"], list(worker.offer.queues), list(deliveries)), serial)


def job_from(worker, celery_id=None, **fields):
    """Delivers one message, and returns its job's id."""
    take(worker, sent := delivery(celery_id, **fields))
    return TaskMessage.objects.filter(celery_id=sent.id).latest("job").job_id


def deliver_to(cluster, *deliveries):
    """As a worker that never joins, so the jobs wait. Returns them, oldest first."""
    update = Update(VERSION, "absent", uuid.uuid4().hex[:16], requests={1: Take(BROKER, [], list(deliveries))})
    with closing(Channel(cluster.redis.url)) as channel:
        channel.send(encode(update))
    until(lambda: cluster.api.all(f"jobs/?celery_id={deliveries[-1].id}"), "the jobs")
    return [cluster.api.all(f"jobs/?celery_id={each.id}")[0]["id"] for each in deliveries]
