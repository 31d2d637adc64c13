from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("failures", "0006_fill_job_queues"),
        ("jobs", "0014_log_lines_and_order"),
    ]

    operations = [
        migrations.CreateModel(
            name="Recount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("attempt", models.BigIntegerField()),
                ("before", models.JSONField()),
                ("after", models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name="attempt",
            name="first_queue",
            field=models.CharField(blank=True, db_default="", default="", max_length=200),
        ),
        migrations.AddField(
            model_name="job",
            name="peak_memory",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="peak_task",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("decision__isnull", False)), fields=["ended_at", "id"], name="decided_by_end"
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("decision__isnull", False), ("first_queue__gt", "")),
                fields=["first_queue", "ended_at"],
                name="decided_by_first_queue",
            ),
        ),
    ]
