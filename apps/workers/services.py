from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.common.wake import wake_scheduler
from apps.workers.models import Worker
from apps.workers.serializers import DrainInput


def drain(actor: Actor, worker: Worker, data: object) -> None:
    actor.require(Role.OPERATOR, "drain a worker")
    _set_drain(worker, drained=True, drain_deadline=DrainInput().read_or_raise(data).get("deadline"))


def resume(actor: Actor, worker: Worker) -> None:
    actor.require(Role.OPERATOR, "resume a worker")
    _set_drain(worker, drained=False, drain_deadline=None)


def _set_drain(worker: Worker, **fields: object) -> None:
    Worker.objects.filter(id=worker.pk).update(**fields)
    wake_scheduler()
