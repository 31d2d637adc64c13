"""Counts the attempts that are still stored, so that usage does not begin at the upgrade."""

from collections.abc import Iterator
from typing import Any

from django.db import migrations
from django.db.models import Q

from controlplane.core.outcomes import CHORD_UNLOCK, FAILURES, Outcome
from controlplane.core.usage import KEYS, Spent, roll_up


def _spent(attempts: Any) -> Iterator[Spent]:
    columns = ("queue", "app", "started_at", "ended_at", "cpu_seconds", "outcome", "decision__action")
    rows = attempts.values_list(*columns, "job__kind", "job__schedule", "job__owner__username")
    for queue, app, start, end, cpu, outcome, action, kind, schedule, owner in rows.iterator(5000):
        is_failure = outcome in FAILURES and action not in (None, "succeed") and app != CHORD_UNLOCK
        has_failed, user = is_failure or outcome == Outcome.LOST, f"schedule {schedule}" if schedule else owner or ""
        times = (start or end).timestamp(), end.timestamp()
        yield Spent((queue, app, user), *times, cpu or 0, has_failed, has_failed and kind != "service")


def count_stored(apps: Any, _: Any) -> None:
    usage, attempts = apps.get_model("usage", "Usage"), apps.get_model("jobs", "Attempt").objects
    ran = attempts.filter(Q(started_at__isnull=False) | Q(outcome__in=[*FAILURES, Outcome.LOST])).exclude(ended_at=None)
    rows = [usage(**dict(zip(KEYS, key, strict=True)), **sums) for key, sums in roll_up(_spent(ran)).items()]
    usage.objects.bulk_create(rows, 1000)


class Migration(migrations.Migration):
    dependencies = [("usage", "0001_initial"), ("jobs", "0008_cpu_seconds")]

    operations = [migrations.RunPython(count_stored, migrations.RunPython.noop, elidable=True)]
