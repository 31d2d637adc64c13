import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("failures", "0004_number_versions"),
    ]

    operations = [
        migrations.CreateModel(
            name="Sighting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("queue", models.CharField(max_length=200)),
                ("first_seen", models.DateTimeField()),
                ("last_seen", models.DateTimeField()),
                ("sample", models.JSONField()),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="tally",
            name="one_tally",
        ),
        migrations.AddField(
            model_name="tally",
            name="job_queue",
            field=models.CharField(db_default="", default="", max_length=200),
        ),
        migrations.AddConstraint(
            model_name="tally",
            constraint=models.UniqueConstraint(
                fields=("span", "slot", "cause", "queue", "job_queue", "worker", "version"), name="one_tally"
            ),
        ),
        migrations.AddField(
            model_name="sighting",
            name="cause",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sightings",
                to="failures.cause",
            ),
        ),
        migrations.AddConstraint(
            model_name="sighting",
            constraint=models.UniqueConstraint(fields=("cause", "queue"), name="one_sighting"),
        ),
    ]
