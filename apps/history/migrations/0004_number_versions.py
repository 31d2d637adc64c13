"""Gives the tallies of an app that has had only one version that version."""

from typing import Any

from django.db import migrations


def number_tallies(registry: Any, schema_editor: object) -> None:
    unchanged = registry.get_model("catalog", "App").objects.filter(definition__number=1).values("name")
    registry.get_model("history", "RetryTally").objects.filter(app__in=unchanged).update(version=1)


class Migration(migrations.Migration):
    dependencies = [("history", "0003_versions"), ("jobs", "0010_number_versions")]

    operations = [migrations.RunPython(number_tallies, migrations.RunPython.noop)]
