"""Workers with their load."""

from typing import Any

from django.db.models import Func, IntegerField, OuterRef, Prefetch, QuerySet, Subquery
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Least

from apps.jobs.models import Attempt
from apps.workers.models import Quarantine, Worker


def workers_with_load() -> QuerySet[Worker]:
    """With how many attempts each runs, and its quarantines."""
    live = Attempt.objects.filter(worker=OuterRef("name"), ended_at=None)
    running = Subquery(live.values(count=Func("id", function="COUNT", output_field=IntegerField())))
    active: Any = Prefetch(
        "quarantines", Quarantine.objects.filter(Quarantine.ACTIVE).order_by("app"), "active_quarantines"
    )
    slots = Cast(KT("offer__slots"), IntegerField())  # the rest were sent ahead, and wait
    return Worker.objects.annotate(running=Least(running, slots)).prefetch_related(active)
