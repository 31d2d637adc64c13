from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0003_versions"),
        ("jobs", "0010_number_versions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="KeyNotice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("claim", models.TextField()),
                ("is_freed", models.BooleanField()),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="concurrency_key",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="concurrency_limit",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="holds_key",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="key_claim",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="task",
            name="wait",
            field=models.CharField(
                blank=True,
                choices=[
                    ("retry_backoff", "Retry Backoff"),
                    ("launch_delay", "Launch Delay"),
                    ("not_before", "Not Before"),
                    ("dependency", "Dependency"),
                    ("concurrency_key", "Key"),
                    ("stopping", "Stopping"),
                    ("held", "Held"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", True), ("size__gt", 1)),
                fields=["size"],
                name="job_with_many_tasks",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("concurrency_key__isnull", False)),
                fields=["concurrency_key", "id"],
                name="job_by_key",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("key_claim__isnull", False)),
                fields=["holds_key", "key_claim", "-priority", "id"],
                name="job_key_claim",
            ),
        ),
        migrations.AddIndex(
            model_name="keynotice",
            index=models.Index(fields=["is_freed", "id"], name="key_notice_order"),
        ),
    ]
