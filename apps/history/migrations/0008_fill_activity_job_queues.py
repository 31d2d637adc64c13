"""Earlier rows know only where the attempts ran, which is their jobs' queue unless they were re-put."""

from typing import Any

from django.db import migrations
from django.db.models import F


def fill(registry: Any, schema_editor: object) -> None:
    registry.get_model("history", "Activity").objects.filter(of="queue").update(job_queue=F("name"))


class Migration(migrations.Migration):
    dependencies = [("history", "0007_windows_and_job_queues")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
