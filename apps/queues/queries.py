from collections.abc import Iterable

from django.db.models import QuerySet

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.queues.models import Queue
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import BadValue, quote, suggest


def visible_queues(actor: Actor, role: Role = Role.VIEWER) -> QuerySet[Queue]:
    return Queue.objects.filter(actor.access(role).rows("name", app=None))


def queue_names(actor: Actor, role: Role = Role.VIEWER) -> list[str]:
    """In the order of the tree."""
    return sorted(visible_queues(actor, role).values_list("name", flat=True), key=lambda name: name.split("."))


def add_inherited(queues: Iterable[Queue]) -> None:
    """A queue starts nothing while one above it is paused, and refuses jobs while one is closed."""
    states = dict(Queue.objects.exclude(state=Queue.State.OPEN).values_list("name", "state"))
    for queue in queues:
        highest = {states[level]: level for level in reversed(names.lineage(queue.name)) if level in states}
        queue.paused_by, queue.closed_by = highest.get(Queue.State.PAUSED), highest.get(Queue.State.CLOSED)


class QueueNames:
    """Checks that queues exist and that the actor has a role on them, asking the database once for each name."""

    def __init__(self, actor: Actor, role: Role = Role.SUBMITTER) -> None:
        self._actor, self._role = actor, role
        self._problems: dict[str, str] = {}

    def check(self, name: str) -> None:
        if name not in self._problems:
            problem, visible = "", visible_queues(self._actor)
            if visible.filter(name=name).exists():
                self._actor.require_role(self._role, "send jobs there", name)
            else:
                # A bulk call may name thousands, and a suggestion is slow to find.
                known = visible.values_list("name", flat=True)[:1000] if len(self._problems) < 50 else ()
                problem = f"There is no queue {quote(name)}.{suggest(name, known)}"
            self._problems[name] = problem
        if self._problems[name]:
            raise BadValue(self._problems[name])
