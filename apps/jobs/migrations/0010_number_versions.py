"""Numbers the stored definitions as versions of their apps, and gives jobs and attempts theirs."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import msgspec
from django.db import migrations
from django.db.models import OuterRef, Subquery

from controlplane.core.commands.app_spec import AppSpec

AD_HOC = "adhoc"
IN_ORDER = ("app.register", "definition", "app.change")
SAME_REQUEST = timedelta(seconds=5)


def apps_by_audit_log(definitions: Iterable[Any], entries: Iterable[Any]) -> dict[int, str]:
    """A registration was logged just before its definition was stored, and a change just after."""
    events = [(each.author, each.created_at, "definition", each.pk) for each in definitions]
    for entry in entries:
        if entry.action == "app.change" or not entry.details:  # a task's app was logged otherwise
            events.append((entry.user, entry.at, entry.action, entry.target.removeprefix("app:")))
    events.sort(key=lambda event: (*event[:2], IN_ORDER.index(event[2])))
    found = {}
    for _, own in groupby(events, itemgetter(0)):
        for (_, at, kind, subject), (_, next_at, next_kind, next_subject) in pairwise(own):
            if next_at - at < SAME_REQUEST and (kind, next_kind) == ("app.register", "definition"):
                found[next_subject] = subject
            elif next_at - at < SAME_REQUEST and (kind, next_kind) == ("definition", "app.change"):
                found.setdefault(subject, next_subject)
    return found


def number_definitions(registry: Any, schema_editor: object) -> None:
    definitions, jobs = registry.get_model("catalog", "Definition").objects, registry.get_model("jobs", "Job").objects
    apps = registry.get_model("catalog", "App").objects.exclude(name=AD_HOC).in_bulk()
    stored = definitions.exclude(
        spec__description__in=[f"{kind} from `mulligan run`." for kind in ("Commands", "Functions")]
    )
    entries = registry.get_model("audit", "Entry").objects.filter(action__in=("app.register", "app.change"))
    owners = apps_by_audit_log(stored.defer("spec"), entries)
    owners |= dict(jobs.exclude(app=AD_HOC).values_list("definition", "app").distinct())
    owners |= dict(jobs.exclude(driver_definition=None).values_list("driver_definition", "driver__app").distinct())
    owners |= {app.definition_id: name for name, app in apps.items()}
    numbers = Counter[str]()
    for pk, name in sorted(owners.items()):
        if name in apps and pk <= apps[name].definition_id:
            numbers[name] += 1
            digest = msgspec.convert(definitions.get(pk=pk).spec, AppSpec).digest
            definitions.filter(pk=pk).update(
                app_name=name, number=numbers[name], digest=digest, rate_limit=apps[name].rate_limit
            )


def number_jobs(registry: Any, schema_editor: object) -> None:
    definitions, jobs = registry.get_model("catalog", "Definition").objects, registry.get_model("jobs", "Job").objects
    jobs.update(version=Subquery(definitions.filter(pk=OuterRef("definition")).values("number")))
    attempts, own = registry.get_model("jobs", "Attempt").objects, jobs.filter(pk=OuterRef("job"))
    attempts.filter(task_index__gte=0).update(version=Subquery(own.values("version")))
    attempts.filter(task_index__lt=0).update(version=Subquery(own.values("driver_definition__number")))


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial"), ("catalog", "0003_versions"), ("jobs", "0009_versions")]

    operations = [
        migrations.RunPython(number_definitions, migrations.RunPython.noop),
        migrations.RunPython(number_jobs, migrations.RunPython.noop),
    ]
