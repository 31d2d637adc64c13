"""Notes on each stored attempt the other queue that its decision sent its task to."""

from typing import Any

from django.db import migrations
from django.db.models import F, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast


def fill(apps: Any, schema_editor: Any) -> None:
    queue, action = (Cast(KT(f"decision__{field}"), TextField()) for field in ("queue", "action"))
    decided = apps.get_model("jobs", "Attempt").objects.filter(decision__isnull=False).alias(to=queue, action=action)
    moved = decided.filter(to__gt="").exclude(to=F("queue")).exclude(action__in=("fail", "fail_job", "succeed"))
    moved.update(reput_to=queue)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0017_bulk_selections_and_reputs")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
