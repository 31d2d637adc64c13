"""Works out the new columns for the attempts and jobs that are stored, and has some counted again."""

from typing import Any

from django.db import migrations
from django.db.models import F, OuterRef, Subquery


def fill(registry: Any, schema_editor: object) -> None:
    jobs, attempts = (registry.get_model("jobs", name).objects for name in ("Job", "Attempt"))
    first_queue = Subquery(jobs.filter(id=OuterRef("job")).values("queue"))
    attempts.exclude(queue=F("job__queue")).update(first_queue=first_queue)
    measured = attempts.filter(job=OuterRef("pk"), peak_memory__isnull=False, task_index__gte=0)
    highest = measured.order_by("-peak_memory", "id")[:1]
    jobs.exclude(kind="single").update(
        peak_memory=Subquery(highest.values("peak_memory")), peak_task=Subquery(highest.values("task_index"))
    )


def recount_successes(registry: Any, schema_editor: object) -> None:
    """An exit that a rule made a success was given a cause, and left out of the charts. The scheduler corrects both."""
    recount, attempts = registry.get_model("jobs", "Recount"), registry.get_model("jobs", "Attempt").objects
    found = attempts.filter(cause__isnull=False, decision__action="succeed").values_list("id", flat=True)
    recount.objects.bulk_create((recount(attempt=pk, before={}, after={"action": "succeed"}) for pk in found), 500)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0015_recounts_and_peaks")]

    operations = [migrations.RunPython(step, migrations.RunPython.noop) for step in (fill, recount_successes)]
