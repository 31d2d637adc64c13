"""The model comes from `scheduler`. Its table stays as it is."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("workers", "0002_log_backlog"), ("scheduler", "0002_lease_moves")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Lease",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("epoch", models.BigIntegerField(default=0)),
                        ("host", models.TextField(blank=True)),
                        ("pid", models.IntegerField(default=0)),
                        ("expires_at", models.DateTimeField(null=True)),
                    ],
                    options={"db_table": "scheduler_lease"},
                )
            ]
        )
    ]
