from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0013_waiting_by_app"),
    ]

    operations = [
        migrations.AddField(
            model_name="logchunk",
            name="line",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="logchunk",
            name="order",
            field=models.BinaryField(null=True),
        ),
    ]
