from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def keep_programs_tokens_working(apps: Any, schema_editor: Any) -> None:
    """A token could exceed its user, and now cannot. A user who exists only for tokens gets their highest role."""
    roles = ["viewer", "submitter", "operator", "admin"]
    programs = apps.get_model("accounts", "User").objects.filter(password__startswith="!", last_login=None)
    for rank, role in enumerate(roles):
        raised = programs.filter(role__in=roles[:rank], tokens__role=role)
        raised.update(role=role, is_staff=role in roles[2:], is_superuser=role == "admin")


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Team",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, unique=True)),
            ],
        ),
        migrations.AlterField(
            model_name="token",
            name="role",
            field=models.CharField(
                choices=[
                    ("member", "Member"),
                    ("viewer", "Viewer"),
                    ("submitter", "Submitter"),
                    ("operator", "Operator"),
                    ("admin", "Admin"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="user",
            name="role",
            field=models.CharField(
                choices=[
                    ("member", "Member"),
                    ("viewer", "Viewer"),
                    ("submitter", "Submitter"),
                    ("operator", "Operator"),
                    ("admin", "Admin"),
                ],
                default="viewer",
                max_length=16,
            ),
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("from_sign_on", models.BooleanField(default=False)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="accounts.team",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("team", "user", "from_sign_on"), name="membership_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("queue", models.CharField(max_length=200)),
                (
                    "role",
                    models.CharField(
                        choices=[("viewer", "Viewer"), ("submitter", "Submitter"), ("operator", "Operator")],
                        max_length=16,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="accounts.team",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("team", "queue"), name="grant_once")],
            },
        ),
        migrations.RunPython(keep_programs_tokens_working, migrations.RunPython.noop),
    ]
