"""Gives a cause's tallies a version if all of its stored attempts had that one."""

from typing import Any

from django.db import migrations
from django.db.models import F, Max, Min


def number_tallies(registry: Any, schema_editor: object) -> None:
    failed = registry.get_model("jobs", "Attempt").objects.filter(cause__isnull=False).values("cause")
    alike = failed.annotate(first=Min("version"), last=Max("version")).filter(first=F("last"))
    for cause, version in list(alike.values_list("cause", "first")):
        registry.get_model("failures", "Tally").objects.filter(cause=cause).update(version=version)


class Migration(migrations.Migration):
    dependencies = [("failures", "0003_versions"), ("jobs", "0010_number_versions")]

    operations = [migrations.RunPython(number_tallies, migrations.RunPython.noop)]
