from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("history", "0004_number_versions"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="retrytally",
            name="one_retry_tally",
        ),
        migrations.AddField(
            model_name="retrytally",
            name="job_queue",
            field=models.CharField(db_default="", default="", max_length=200),
        ),
        migrations.AddConstraint(
            model_name="retrytally",
            constraint=models.UniqueConstraint(
                fields=("slot", "queue", "job_queue", "app", "worker", "version", "retry", "in_place"),
                name="one_retry_tally",
            ),
        ),
    ]
