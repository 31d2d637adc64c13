from django.db import migrations, models

_WAITING = "state IN ('pending', 'backoff')"


class Migration(migrations.Migration):
    dependencies = [("jobs", "0012_longest_due")]

    operations = [
        migrations.AddField("jobcount", "app", models.CharField(db_default="", default="", max_length=200)),
        migrations.RunSQL(
            [
                f"DELETE FROM history_jobcount WHERE {_WAITING}",
                "INSERT INTO history_jobcount (queue, state, app, change) "
                f"SELECT queue, state, app_id, count(*) FROM jobs_job WHERE {_WAITING} GROUP BY 1, 2, 3",
            ],
            migrations.RunSQL.noop,
        ),
    ]
