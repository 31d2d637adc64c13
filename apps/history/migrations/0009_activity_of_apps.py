from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("history", "0008_fill_activity_job_queues"),
    ]

    operations = [
        migrations.AlterField(
            model_name="activity",
            name="of",
            field=models.CharField(
                choices=[("all", "All"), ("queue", "Queue"), ("worker", "Worker"), ("app", "App")], max_length=6
            ),
        ),
    ]
