"""Counts the attempts that are still stored, so that an app's figures do not begin at the upgrade."""

from collections import Counter, defaultdict
from typing import Any

from django.db import migrations
from django.db.models import Count, Q, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, TruncHour, TruncMinute
from django.utils import timezone

from apps.common.slots import MINUTES_KEPT
from controlplane.core.failures.counting import counts_as
from controlplane.core.outcomes import CHORD_UNLOCK
from controlplane.core.parsing.units import HOUR, MINUTE


def fill(registry: Any, schema_editor: object) -> None:
    activity, attempts = registry.get_model("history", "Activity"), registry.get_model("jobs", "Attempt").objects
    ended = attempts.exclude(ended_at=None).annotate(
        action=Cast(KT("decision__action"), TextField()),
        asked=Cast(KT("exception__action"), TextField()),
        is_overruled=Q(decision__has_key="overruled"),
        is_withdrawn=Q(decision__has_key="withdrawn"),
    )
    # The scheduler adds these to every roll-up; see `recount_successes` in the migrations of jobs.
    ended = ended.exclude(cause__isnull=False, action="succeed", action__isnull=False)
    recent = ended.filter(ended_at__gte=timezone.now() - MINUTES_KEPT)
    sums: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    for span, rows, slot in ((HOUR, ended, TruncHour("ended_at")), (MINUTE, recent, TruncMinute("ended_at"))):
        alike = rows.values_list(
            slot, "app", "job__queue", "outcome", "action", "asked", "is_overruled", "is_withdrawn"
        )
        for at, app, queue, outcome, action, asked, is_overruled, is_withdrawn, count in alike.annotate(Count("id")):
            decision = {"action": action, "withdrawn": is_withdrawn} | ({"overruled": True} if is_overruled else {})
            is_poll = app == CHORD_UNLOCK and asked == "celery_retry"
            if column := counts_as(outcome, decision if action else None, is_poll):
                sums[span, at, app, queue][column.value] += count
    keys = ("span", "slot", "name", "job_queue")
    made = [activity(of="app", **dict(zip(keys, key, strict=True)), **counts) for key, counts in sums.items()]
    activity.objects.bulk_create(made, 1000)


class Migration(migrations.Migration):
    dependencies = [("history", "0009_activity_of_apps"), ("jobs", "0013_waiting_by_app")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop, elidable=True)]
