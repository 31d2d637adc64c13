from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workflows", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="step",
            name="full_queue",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("full_queue__gt", "")), fields=["full_queue", "id"], name="step_without_room"
            ),
        ),
    ]
