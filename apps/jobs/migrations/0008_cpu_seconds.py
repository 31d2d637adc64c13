from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0007_workflow_runs")]

    operations = [migrations.AddField(model_name="attempt", name="cpu_seconds", field=models.FloatField(null=True))]
