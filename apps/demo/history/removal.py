"""Takes the made-up day out again, once the data folder is used without the demo."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, Model, Q
from django.utils import timezone

from apps.common.slots import slot_of
from apps.demo.history.rows import TAG
from apps.failures.models import Cause, Sighting, Tally
from apps.history.models import Activity, RetryTally
from apps.jobs.models import Job, Tag
from apps.trends.models import DemoHistory, Timing
from apps.usage.models import Usage
from apps.usage.queries import Amounts
from controlplane.core.parsing.units import DAY, HOUR, MINUTE

COUNTERS: dict[type[Model], tuple[str, ...]] = {
    Activity: ("succeeded", "retried", "failed"),
    RetryTally: ("tried", "saved", "wasted"),
    Tally: ("count",),
    Usage: Amounts._fields,
    # Histograms are not taken apart. The rows that hold made-up ones have no samples, and so are deleted whole.
    Timing: ("samples",),
}


def _over_by(until: datetime) -> Q:
    return Q(*(Q(span=span, slot__lt=slot_of(until, span)) for span in (MINUTE, HOUR, DAY)), _connector=Q.OR)


def shared_rows(until: datetime) -> dict[str, list[dict[str, Any]]]:
    """What the roll-ups hold for the hour and the day that are not over, before real attempts are added to them."""
    return {
        model.__name__: list(model._default_manager.exclude(_over_by(until)).values("id", *names))
        for model, names in COUNTERS.items()
    }


@transaction.atomic
def remove() -> None:
    """Call it before the scheduler starts, which then deletes the jobs as it does any whose retention is over."""
    if not (made := DemoHistory.objects.first()):
        return
    for model, names in COUNTERS.items():
        rows = model._default_manager
        rows.filter(_over_by(made.until)).delete()
        for shared in made.shared_rows[model.__name__]:
            rows.filter(**shared).delete()  # nothing real was added to it
            rows.filter(id=shared["id"]).update(**{name: F(name) - shared[name] for name in names})
    Sighting.objects.filter(last_seen__lt=made.until).delete()
    Cause.objects.filter(last_seen__lt=made.until).delete()
    # By tag too, since a real job that was submitted while these were made may have a lower id.
    made_up = Tag.objects.filter(name=TAG, job__lte=made.last_job).values("job")
    never_rerun = Job.objects.filter(id__in=made_up, round=0)
    never_rerun.update(policy={"history.retention": 1}, expires_at=timezone.now())
    made.delete()
