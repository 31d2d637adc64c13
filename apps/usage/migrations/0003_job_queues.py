from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("usage", "0002_stored_attempts"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="usage",
            name="one_usage",
        ),
        migrations.AddField(
            model_name="usage",
            name="job_queue",
            field=models.CharField(db_default="", default="", max_length=200),
        ),
        migrations.AddConstraint(
            model_name="usage",
            constraint=models.UniqueConstraint(
                fields=("span", "slot", "queue", "app", "user", "job_queue"), name="one_usage"
            ),
        ),
    ]
