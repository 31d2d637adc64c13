"""Giving a broker's jobs back to Celery's own workers. Each call records one batch as done, and gives out the next."""

from collections.abc import Mapping
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.wake import wake_scheduler
from apps.jobs.models import Job
from apps.jobs.queries.hand_back import BrokerJobs, messages_for
from apps.jobs.queries.settlements import settlements_for, workers_by_broker
from apps.jobs.serializers.hand_back import HandBackInput
from apps.jobs.transitions import celery_ends
from apps.jobs.transitions.hand_back import hand_back
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.workers.models import Lease
from controlplane.core.parsing.errors import Conflict

BATCH = 100  # also the most that a crash can publish twice
_BYTES = 4 * 2**20


def exchange(actor: Actor, data: object) -> dict[str, Any]:
    actor.require(Role.ADMIN, "hand jobs back to Celery")
    fields = HandBackInput.read(data)
    broker, is_dry = fields["broker"], fields.get("dry_run", False)
    jobs = BrokerJobs(broker, fields.get("queues", ()))
    workers = [worker.name for worker in workers_by_broker().get(broker, ())]
    done = {name: len(fields[name]) for name in ("published", "settled") if fields.get(name)}
    # What has been published is recorded even so, or it would run twice.
    if workers and not (is_dry or done):
        raise Conflict(_still_online(broker, workers), "workers_online")
    overtaken, batch = [], []
    if not is_dry:
        with transaction.atomic():
            overtaken = _record(actor, jobs, fields) if done else []
            batch = [] if workers else _first(jobs.movable().filter(id__gt=fields.get("after", 0)))
            given = {"given_out": len(batch), "from": batch[0].pk, "to": batch[-1].pk} if batch else {}
            exchanged = {"broker": broker} | done | given
            audit.record(actor, "celery.hand-back", "jobs", exchanged, after=exchanged)
    return {
        "messages": messages_for(job for job in batch if not job.is_finished),
        "settlements": msgspec.to_builtins(settlements_for([job for job in batch if job.is_finished])),
        "next": batch[-1].pk if batch else None,
        "overtaken": overtaken,
        "workers": workers,
        "summary": None if batch else jobs.summary(),
    }


def _still_online(broker: str, workers: list[str]) -> str:
    unnoticed = "" if Lease.is_held(timezone.now()) else " No scheduler is running to notice a stop: start one, too."
    return (
        f"Mulligan still has a worker of {broker} online ({', '.join(workers)}), which would take the messages again. "
        f"Stop each with SIGTERM or Ctrl-C, wait until `mulligan workers` no longer shows it as online or draining, "
        f"and run this again. In place of `mulligan up -A`, start `mulligan up --workers 0`.{unnoticed}"
    )


def _first(jobs: QuerySet[Job]) -> list[Job]:
    batch, size = list[Job](), 0
    for job in jobs.order_by("id")[:BATCH]:
        if (size := size + job.message_size) > _BYTES and batch:
            break
        batch.append(job)
    return batch


def _record(actor: Actor, jobs: BrokerJobs, fields: Mapping[str, Any]) -> list[int]:
    """Returns the published jobs that had moved on."""
    published, settled = ({entry["job"]: entry for entry in fields.get(name, ())} for name in ("published", "settled"))
    own = jobs.all.filter(id__in=[*published, *settled]).values_list("id", flat=True)
    overtaken = []
    with unit_of_work(own, timezone.now()) as changes:
        for pk, job in changes.jobs.items():
            if pk in settled:
                entry = settled[pk]
                celery_ends.settle(changes, job, entry["round"], "hand-back", entry.get("problem", ""))
            elif not hand_back(changes, job, published[pk]["round"], actor.name):
                overtaken.append(pk)
    wake_scheduler()
    return overtaken
