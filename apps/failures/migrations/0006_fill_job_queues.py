"""Gives each cause a sighting in every queue whose stored attempts have it."""

from typing import Any

from django.db import migrations
from django.db.models import F, Max, Min


def fill(registry: Any, schema_editor: object) -> None:
    attempts, sighting = registry.get_model("jobs", "Attempt").objects, registry.get_model("failures", "Sighting")
    registry.get_model("failures", "Tally").objects.update(job_queue=F("queue"))
    found = attempts.filter(cause__isnull=False).values_list("cause", "job__queue").annotate(Min("ended_at"), Max("id"))
    for _, queue, first_seen, latest in list(found):
        attempt = attempts.select_related("cause").get(id=latest)
        cause = attempt.cause
        sample = cause.sample
        if sample["attempt"] != attempt.pk:  # the masked line is the same for all of a cause's attempts
            sample = {"attempt": attempt.pk, "job": attempt.job_id, "line": cause.line, "message": ""}
            sample |= {"task_index": attempt.task_index, "number": attempt.number}
        sighting.objects.create(
            cause=cause, queue=queue, first_seen=first_seen, last_seen=attempt.ended_at, sample=sample
        )


class Migration(migrations.Migration):
    dependencies = [("failures", "0005_job_queues")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
