from django.db.models import Q, QuerySet

from apps.accounts.permissions import Actor
from apps.schedules.models import Schedule
from apps.workflows.queries.runs import visible_workflows


def visible_schedules(actor: Actor) -> QuerySet[Schedule]:
    if not actor.apps:
        return Schedule.objects.all()
    return Schedule.objects.filter(Q(job__app__in=actor.apps) | Q(workflow__in=visible_workflows(actor)))


def with_workflows(schedules: QuerySet[Schedule]) -> QuerySet[Schedule]:
    """For their warnings, in one query."""
    return schedules.select_related("workflow").defer("workflow__steps")
