from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("failures", "0006_fill_job_queues"),
        ("jobs", "0018_fill_reputs"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("decision__isnull", False)),
                fields=["version", "ended_at"],
                name="decided_by_version",
            ),
        ),
    ]
