from collections.abc import Collection

from django.db import transaction

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.inputs import without
from apps.common.lookups import find
from apps.common.wake import wake_scheduler
from apps.policies.models import Policy
from apps.queues.models import Breaker, Queue
from apps.queues.queries import visible_queues
from apps.queues.serializers import LOAD_FIELDS, QueueInput
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import Conflict, FieldErrors
from controlplane.core.policy.resolution import GLOBAL


def ensure_queue(name: str) -> None:
    """The queue and its ancestors, each with an empty policy for the admin site to list."""
    lineage = names.lineage(name)
    Queue.objects.bulk_create([Queue(name=level) for level in lineage], ignore_conflicts=True)
    Policy.ensure(GLOBAL, *(f"queue:{level}" for level in lineage))


def ensure_project_queues(by: str, wanted: Collection[str]) -> None:
    """Make those that do not exist. The names come from `names.queue_for`; `by` is the name for the audit log."""
    if missing := sorted(set(wanted) - set(Queue.objects.filter(name__in=wanted).values_list("name", flat=True))):
        with transaction.atomic():
            for name in missing:
                ensure_queue(name)
            made = {f"queue:{name}": (name, {"name": name}) for name in missing}
            audit.record_each(by, "queue.make", made, "On first sight in a project.")


@transaction.atomic
def create_queue(actor: Actor, data: object) -> Queue:
    actor.require_anywhere(Role.OPERATOR, "make a queue")
    fields = QueueInput.read(data)
    actor.require(Role.OPERATOR, "make a queue", queue=fields["name"])
    queue, created = Queue.objects.get_or_create(name=fields.pop("name"), defaults=fields)
    if not created:
        raise Conflict(f"Queue {queue.name} exists already. Choose another name, or change that one.", "exists")
    ensure_queue(queue.name)
    audit.record(actor, "queue.make", f"queue:{queue.name}", fields, after=state_of(queue), queue=queue.name)
    return queue


def state_of(queue: Queue) -> dict[str, object]:
    """For the audit log."""
    return audit.fields_of(queue, *QueueInput().fields)


def lock_queue(actor: Actor, name: str, deed: str) -> Queue:
    actor.require_anywhere(Role.OPERATOR, deed)
    queue = find(visible_queues(actor).select_for_update(), name=name)
    actor.require(Role.OPERATOR, deed, queue=name)
    return queue


@transaction.atomic
def change_queue(actor: Actor, name: str, data: object) -> Queue:
    queue = lock_queue(actor, name, "change a queue")
    errors = FieldErrors()
    fields = QueueInput.read(without(data, "breaker", "paused_by", "closed_by", *LOAD_FIELDS), errors, partial=True)
    if fields.pop("name", name) != name:
        errors.add("name", "A queue cannot be renamed. Make a new one.")
    errors.raise_any()
    if changed := {field: value for field, value in fields.items() if value != getattr(queue, field)}:
        before = audit.fields_of(queue, *changed)
        audit.record(actor, "queue.change", f"queue:{name}", changed, before=before, after=changed, queue=name)
    for field, value in fields.items():
        setattr(queue, field, value)
    queue.save()
    wake_scheduler()
    return queue


@transaction.atomic
def close_breaker(actor: Actor, queue: Queue) -> bool:
    """False if it was closed."""
    actor.require(Role.OPERATOR, "close a breaker", queue=queue.name)
    if (breaker := Breaker.objects.filter(queue=queue).first()) and breaker.delete()[0]:
        before, after = {"breaker": breaker.state}, {"breaker": "closed"}
        audit.record(actor, "queue.close-breaker", f"queue:{queue.name}", before=before, after=after, queue=queue.name)
    wake_scheduler()
    return breaker is not None
