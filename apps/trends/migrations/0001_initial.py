from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="DemoHistory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until", models.DateTimeField()),
                ("last_job", models.BigIntegerField()),
                ("shared_rows", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Timing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("of", models.CharField(choices=[("all", "All"), ("queue", "Queue"), ("app", "App")], max_length=5)),
                ("name", models.CharField(blank=True, max_length=200)),
                ("job_queue", models.CharField(blank=True, max_length=200)),
                ("span", models.PositiveIntegerField()),
                ("slot", models.DateTimeField()),
                ("waits", models.JSONField(default=list)),
                ("run_times", models.JSONField(default=list)),
                ("samples", models.PositiveIntegerField(default=0)),
                ("waiting", models.BigIntegerField(default=0)),
                ("running", models.BigIntegerField(default=0)),
            ],
            options={
                "indexes": [models.Index(fields=["span", "slot"], name="timing_by_age")],
                "constraints": [
                    models.UniqueConstraint(fields=("of", "name", "span", "job_queue", "slot"), name="one_timing")
                ],
            },
        ),
    ]
