from datetime import datetime

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.lookups import find
from apps.common.wake import wake_scheduler
from apps.workers.models import Quarantine, Worker
from apps.workers.serializers import DrainInput, UnquarantineInput
from controlplane.core.parsing.errors import Conflict


@transaction.atomic
def unquarantine(actor: Actor, worker: Worker, data: object) -> bool:
    """False if it was in none."""
    actor.require(Role.OPERATOR, "release a worker")
    active = worker.quarantines.filter(Quarantine.ACTIVE, **UnquarantineInput.read(data))
    before = _quarantines_of(worker)
    if ended := active.update(ended_at=timezone.now(), ending=f"Released by {actor.name}."):
        audit.record(
            actor, "worker.unquarantine", f"worker:{worker.name}", data, before=before, after=_quarantines_of(worker)
        )
    wake_scheduler()
    return bool(ended)


def _quarantines_of(worker: Worker) -> dict[str, object]:
    return {"quarantined_apps": sorted(worker.quarantines.filter(Quarantine.ACTIVE).values_list("app", flat=True))}


def drain(actor: Actor, worker: Worker, data: object) -> None:
    actor.require(Role.OPERATOR, "drain a worker")
    _set_drain(actor, worker, True, DrainInput.read(data).get("deadline"))


def resume(actor: Actor, worker: Worker) -> None:
    actor.require(Role.OPERATOR, "resume a worker")
    _set_drain(actor, worker, False, None)


@transaction.atomic
def remove(actor: Actor, worker: Worker) -> None:
    """Attempts name their worker as text, so their history stays."""
    actor.require(Role.OPERATOR, "remove a worker")
    worker = find(Worker.objects.select_for_update(), name=worker.name)
    if worker.presence == Worker.Presence.ONLINE:
        raise Conflict(f"Worker {worker.name} is {worker.state}. Stop it first, or wait until it is lost.", "online")
    before = audit.fields_of(worker, "name", "state", "seen_at")
    audit.record(actor, "worker.remove", f"worker:{worker.name}", before=before)
    worker.delete()
    wake_scheduler()


@transaction.atomic
def _set_drain(actor: Actor, worker: Worker, drained: bool, deadline: datetime | None) -> None:
    row, after = Worker.objects.filter(id=worker.pk), {"drained": drained, "drain_deadline": deadline}
    before = row.select_for_update(no_key=True).values(*after).first()
    row.update(**after)
    action = "worker.drain" if drained else "worker.resume"
    audit.record(
        actor, action, f"worker:{worker.name}", deadline and {"deadline": deadline}, before=before, after=after
    )
    wake_scheduler()
