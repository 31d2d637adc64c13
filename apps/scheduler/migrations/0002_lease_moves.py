"""The model goes to `workers`. Its table stays as it is."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0001_initial")]

    operations = [migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("Lease")])]
