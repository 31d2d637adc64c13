"""Earlier rows know only where the attempts ran, which is their jobs' queue unless they were re-put."""

from typing import Any

from django.db import migrations
from django.db.models import F


def fill(registry: Any, schema_editor: object) -> None:
    registry.get_model("usage", "Usage").objects.update(job_queue=F("queue"))


class Migration(migrations.Migration):
    dependencies = [("usage", "0003_job_queues")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
