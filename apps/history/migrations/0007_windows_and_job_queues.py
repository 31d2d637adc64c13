from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("history", "0006_fill_job_queues"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="activity",
            name="one_activity",
        ),
        migrations.RemoveConstraint(
            model_name="retrytally",
            name="one_retry_tally",
        ),
        migrations.AddField(
            model_name="activity",
            name="job_queue",
            field=models.CharField(blank=True, db_default="", default="", max_length=200),
        ),
        migrations.AddField(
            model_name="retrytally",
            name="span",
            field=models.PositiveIntegerField(db_default=3600, default=3600),
        ),
        migrations.AddConstraint(
            model_name="activity",
            constraint=models.UniqueConstraint(fields=("of", "span", "slot", "name", "job_queue"), name="one_activity"),
        ),
        migrations.AddConstraint(
            model_name="retrytally",
            constraint=models.UniqueConstraint(
                fields=("span", "slot", "queue", "job_queue", "app", "worker", "version", "retry", "in_place"),
                name="one_retry_tally",
            ),
        ),
    ]
