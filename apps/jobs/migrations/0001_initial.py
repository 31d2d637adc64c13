# Indexes are made with their tables: as steps of their own they would double the time of a first start.

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("catalog", "0001_initial"),
        ("failures", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("single", "Single"), ("array", "Array"), ("service", "Service"), ("group", "Group")],
                        default="single",
                        max_length=8,
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                ("tags", models.JSONField(default=list)),
                ("params", models.JSONField(default=dict)),
                ("queue", models.CharField(max_length=200)),
                ("priority", models.IntegerField(default=0)),
                ("policy", models.JSONField(default=dict)),
                ("requires", models.JSONField(default=dict)),
                ("not_before", models.DateTimeField(null=True)),
                ("schedule", models.CharField(blank=True, max_length=200)),
                ("scheduled_at", models.DateTimeField(null=True)),
                ("size", models.PositiveIntegerField(default=1)),
                ("made", models.PositiveIntegerField(default=0)),
                ("has_items", models.BooleanField(default=False)),
                ("is_open", models.BooleanField(default=False)),
                ("max_running", models.PositiveIntegerField(null=True)),
                ("tolerated_failures", models.JSONField(default=int)),
                ("driver", models.JSONField(null=True)),
                (
                    "driver_state",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("pending", "Pending"),
                            ("running", "Running"),
                            ("backoff", "Backoff"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=10,
                    ),
                ),
                ("awaits_driver", models.BooleanField(default=False)),
                ("group", models.JSONField(null=True)),
                ("init_failures", models.PositiveIntegerField(default=0)),
                ("process_failures", models.PositiveIntegerField(default=0)),
                ("ever_ready", models.BooleanField(default=False)),
                ("is_troubled", models.BooleanField(default=False)),
                ("is_capped", models.BooleanField(default=False)),
                ("round", models.PositiveIntegerField(default=0)),
                ("retried_at", models.DateTimeField(null=True)),
                ("deadline_at", models.DateTimeField(null=True)),
                ("allocating_since", models.DateTimeField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("running", "Running"),
                            ("backoff", "Backoff"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("counts", models.JSONField(default=dict)),
                ("end_code", models.CharField(blank=True, max_length=32)),
                ("end_message", models.TextField(blank=True)),
                ("has_dependants", models.BooleanField(default=False)),
                ("set_aside_until", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("is_being_pruned", models.BooleanField(default=False)),
                (
                    "app",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="catalog.app"),
                ),
                (
                    "definition",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.definition",
                    ),
                ),
                (
                    "driver_definition",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.definition",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["queue", "id"], name="job_by_queue"),
                    models.Index(fields=["created_at"], name="job_by_time"),
                    models.Index(
                        condition=models.Q(("ended_at__isnull", False)), fields=["end_code", "id"], name="job_by_end"
                    ),
                    models.Index(
                        condition=models.Q(("ended_at__isnull", False)), fields=["ended_at"], name="job_by_end_time"
                    ),
                    models.Index(
                        condition=models.Q(("expires_at__isnull", False)), fields=["expires_at"], name="job_expiry"
                    ),
                    models.Index(fields=["state", "id"], name="job_by_state"),
                    models.Index(
                        condition=models.Q(("schedule__gt", "")), fields=["schedule", "id"], name="job_by_schedule"
                    ),
                    models.Index(fields=["app", "id"], name="job_by_app"),
                    models.Index(condition=models.Q(("is_troubled", True)), fields=["id"], name="job_troubled"),
                    models.Index(
                        condition=models.Q(("deadline_at__isnull", False)), fields=["deadline_at"], name="job_deadline"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("index", models.IntegerField(default=0)),
                ("own_params", models.JSONField(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("running", "Running"),
                            ("backoff", "Backoff"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("result", models.JSONField(null=True)),
                ("attempt_count", models.PositiveIntegerField(default=0)),
                ("spent", models.JSONField(default=dict)),
                ("failed_on", models.JSONField(default=list)),
                ("queue", models.CharField(max_length=200)),
                ("priority", models.IntegerField(default=0)),
                ("app", models.CharField(max_length=200)),
                ("needs", models.JSONField(default=dict)),
                ("stay_on", models.CharField(blank=True, max_length=200)),
                ("leave", models.CharField(blank=True, max_length=200)),
                ("may_return", models.BooleanField(default=False)),
                ("has_own_lane", models.BooleanField(default=False)),
                ("in_group", models.JSONField(default=dict)),
                ("following", models.PositiveIntegerField(default=0)),
                ("lane", models.CharField(max_length=24, null=True)),
                ("parked", models.BooleanField(default=False)),
                (
                    "wait",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("retry_backoff", "Retry Backoff"),
                            ("launch_delay", "Launch Delay"),
                            ("not_before", "Not Before"),
                            ("dependency", "Dependency"),
                            ("stopping", "Stopping"),
                            ("held", "Held"),
                        ],
                        max_length=16,
                    ),
                ),
                ("wait_from", models.DateTimeField(null=True)),
                ("draw", models.FloatField(default=0)),
                ("due_at", models.DateTimeField(null=True)),
                ("wake_at", models.DateTimeField(null=True)),
                ("revisable", models.BooleanField(default=False)),
                ("hurried", models.BooleanField(default=False)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="jobs.job"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("lane__isnull", False)),
                        fields=["parked", "lane", "-priority", "job", "id"],
                        name="task_due",
                    ),
                    models.Index(condition=models.Q(("wake_at__isnull", False)), fields=["wake_at"], name="task_timer"),
                    models.Index(condition=models.Q(("revisable", True)), fields=["id"], name="task_revisable"),
                    models.Index(condition=models.Q(("wait__gt", "")), fields=["wait", "job"], name="task_by_wait"),
                    models.Index(fields=["job", "state", "index"], name="task_by_state"),
                ],
                "constraints": [models.UniqueConstraint(fields=("job", "index"), name="task_index")],
            },
        ),
        migrations.CreateModel(
            name="ItemPage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.PositiveIntegerField()),
                ("end", models.PositiveIntegerField()),
                ("items", models.JSONField()),
                ("call", models.CharField(max_length=48, null=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("call__isnull", False)), fields=["call"], name="item_page_call")
                ],
                "constraints": [models.UniqueConstraint(fields=("job", "end"), name="item_page_position")],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("kind", models.CharField(max_length=24)),
                ("message", models.TextField()),
                ("data", models.JSONField(default=dict)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="jobs.job"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "on",
                    models.CharField(
                        choices=[("success", "Success"), ("failure", "Failure"), ("any", "Any")], max_length=8
                    ),
                ),
                ("result", models.CharField(blank=True, max_length=10)),
                ("unheeded", models.BooleanField(default=False)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="dependencies", to="jobs.job"
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("unheeded", True)), fields=["id"], name="dependency_unheeded")
                ],
            },
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("task_index", models.IntegerField()),
                ("data", models.BinaryField()),
                ("attempt_id", models.BigIntegerField()),
                ("serial", models.BigIntegerField()),
                ("saved_at", models.DateTimeField()),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("job", "task_index"), name="one_checkpoint")],
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("task_index", models.IntegerField()),
                ("number", models.PositiveIntegerField()),
                ("queue", models.CharField(max_length=200)),
                ("worker", models.CharField(max_length=200)),
                ("host", models.TextField()),
                ("incarnation", models.CharField(max_length=32)),
                ("assignment", models.BigIntegerField()),
                ("cpus", models.FloatField(default=0)),
                ("memory", models.BigIntegerField(default=0)),
                ("gpus", models.JSONField(default=list)),
                ("terms", models.JSONField()),
                ("app", models.CharField(max_length=200)),
                ("round", models.PositiveIntegerField(default=0)),
                ("retry", models.PositiveIntegerField(null=True)),
                ("in_place", models.BooleanField(default=False)),
                ("is_ahead", models.BooleanField(default=False)),
                ("is_probe", models.BooleanField(default=False)),
                ("generation", models.PositiveIntegerField(null=True)),
                ("withheld", models.BooleanField(default=False)),
                ("stop", models.CharField(blank=True, max_length=10)),
                ("assigned_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ready_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("outcome", models.CharField(blank=True, max_length=16)),
                ("exit_code", models.IntegerField(null=True)),
                ("signal", models.CharField(blank=True, max_length=16)),
                ("detail", models.TextField(blank=True)),
                ("peak_memory", models.BigIntegerField(null=True)),
                ("stdout_size", models.BigIntegerField(null=True)),
                ("stderr_size", models.BigIntegerField(null=True)),
                ("spent", models.JSONField(default=dict)),
                ("draw", models.FloatField(default=0)),
                ("decision", models.JSONField(null=True)),
                ("counted", models.BooleanField(default=False)),
                ("is_fatal", models.BooleanField(default=False)),
                ("needs_cause", models.BooleanField(default=False)),
                (
                    "cause",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="attempts",
                        to="failures.cause",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="attempts", to="jobs.job"
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="jobs.task",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["worker", "job"], name="attempt_by_worker"),
                    models.Index(fields=["assigned_at"], name="attempt_by_time"),
                    models.Index(
                        condition=models.Q(("counted", True)), fields=["job", "ended_at"], name="attempt_counted"
                    ),
                    models.Index(
                        condition=models.Q(("decision__isnull", False)), fields=["id"], name="attempt_decided"
                    ),
                    models.Index(
                        condition=models.Q(("decision__isnull", False)), fields=["app", "id"], name="decided_by_app"
                    ),
                    models.Index(
                        condition=models.Q(("decision__isnull", False)), fields=["queue", "id"], name="decided_by_queue"
                    ),
                    models.Index(
                        condition=models.Q(("decision__isnull", False)),
                        fields=["worker", "id"],
                        name="decided_by_worker",
                    ),
                    models.Index(
                        condition=models.Q(("decision__isnull", False)),
                        fields=["exit_code", "job"],
                        name="decided_by_exit_code",
                    ),
                    models.Index(condition=models.Q(("needs_cause", True)), fields=["id"], name="attempt_needs_cause"),
                    models.Index(
                        condition=models.Q(("cause__isnull", False)), fields=["cause", "id"], name="attempt_by_cause"
                    ),
                    models.Index(condition=models.Q(("is_fatal", True)), fields=["cause", "job"], name="attempt_fatal"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("ended_at__isnull", True)), fields=("task",), name="one_live_attempt"
                    ),
                    models.UniqueConstraint(fields=("task", "number"), name="attempt_number"),
                    models.UniqueConstraint(fields=("incarnation", "assignment"), name="attempt_ticket"),
                ],
            },
        ),
        migrations.CreateModel(
            name="LogChunk",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stream", models.CharField(max_length=6)),
                ("start", models.BigIntegerField()),
                ("end", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "attempt",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="jobs.attempt",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("attempt", "stream", "start"), name="chunk_position")],
            },
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=255)),
                ("digest", models.CharField(max_length=64)),
                ("job_ids", models.JSONField(default=list)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "first_job",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("user", "key"), name="submission_key")],
            },
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                (
                    "job",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["name", "job"], name="tag_by_name")],
            },
        ),
        migrations.CreateModel(
            name="TaskKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=255)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("job", "key"), name="task_key")],
            },
        ),
        migrations.CreateModel(
            name="BulkAction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "action",
                    models.CharField(
                        choices=[("cancel", "Cancel"), ("retry", "Retry"), ("run-now", "Run Now")], max_length=8
                    ),
                ),
                ("filter", models.JSONField()),
                ("role", models.CharField(max_length=16)),
                ("apps", models.JSONField(default=list)),
                ("matched", models.PositiveIntegerField()),
                ("last_job", models.BigIntegerField()),
                ("after_job", models.BigIntegerField(default=0)),
                ("done", models.PositiveIntegerField(default=0)),
                ("skipped", models.PositiveIntegerField(default=0)),
                ("first_refusal", models.TextField(blank=True)),
                ("created_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("finished_at__isnull", True)), fields=["id"], name="action_unfinished"
                    )
                ]
            },
        ),
    ]
