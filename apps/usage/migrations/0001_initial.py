from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("span", models.PositiveIntegerField()),
                ("slot", models.DateTimeField()),
                ("queue", models.CharField(max_length=200)),
                ("app", models.CharField(max_length=200)),
                ("user", models.TextField(blank=True)),
                ("attempts", models.BigIntegerField(default=0)),
                ("failed_attempts", models.BigIntegerField(default=0)),
                ("run_seconds", models.FloatField(default=0)),
                ("cpu_seconds", models.FloatField(default=0)),
                ("lost_seconds", models.FloatField(default=0)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("span", "slot", "queue", "app", "user"), name="one_usage")
                ],
            },
        ),
    ]
