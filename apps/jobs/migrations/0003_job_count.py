"""The model comes from `history`. Its table stays as it is."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_stopping_and_deferred_work"), ("history", "0002_job_count_moves")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="JobCount",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("queue", models.CharField(max_length=200)),
                        ("state", models.CharField(max_length=10)),
                        ("change", models.BigIntegerField()),
                    ],
                    options={"db_table": "history_jobcount"},
                )
            ]
        )
    ]
