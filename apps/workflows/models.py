"""Workflows, their runs, and each run's steps. Only `apps.workflows.transitions` changes the state in these rows."""

from functools import cached_property

from django.conf import settings
from django.db import models
from django.db.models import Q

from controlplane.core.parsing import names
from controlplane.core.workflows.steps import Node, read_steps


class Workflow(models.Model):
    name = models.CharField(max_length=names.MAX_LENGTH, primary_key=True)
    description = models.TextField(blank=True)
    parameters = models.JSONField(default=dict)
    steps = models.JSONField()  # as they were given
    apps = models.JSONField(default=list)  # those that the steps and their drivers run
    targets = models.JSONField(default=list)  # each [app, queue] among the steps; no queue means the app's own
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def nodes(self) -> list[Node]:
        return read_steps(self.steps, self.parameters)


class Run(models.Model):
    """It has its own copy of the steps, so that an edit of the workflow does not reach it."""

    class State(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    workflow = models.CharField(max_length=names.MAX_LENGTH)  # a name, since runs outlive their workflow
    params = models.JSONField(default=dict)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, db_index=False, related_name="+")
    schedule = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    scheduled_at = models.DateTimeField(null=True)
    after_jobs = models.JSONField(default=list)  # those of the run that it replaced, which must stop first
    key = models.CharField(max_length=255, blank=True)  # the Idempotency-Key
    digest = models.CharField(max_length=64, blank=True)  # of the request that had this key

    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    counts = models.JSONField(default=dict)  # its steps by state
    end_code = models.CharField(max_length=32, blank=True)
    end_message = models.TextField(blank=True)
    retries = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner", "key"], condition=Q(key__gt=""), name="run_once_for_key"),
            models.CheckConstraint(
                condition=Q(state="running", ended_at__isnull=True) | (~Q(state="running") & Q(ended_at__isnull=False)),
                name="run_has_an_end_if_finished",
            ),
        ]
        indexes = [
            models.Index(fields=["workflow", "id"], name="run_by_workflow"),
            models.Index(fields=["schedule", "id"], condition=Q(schedule__gt=""), name="run_by_schedule"),
            models.Index(fields=["state", "ended_at"], name="run_by_end"),
        ]

    def __str__(self) -> str:
        return f"run {self.pk} of {self.workflow}"

    @property
    def is_finished(self) -> bool:
        return self.state != Run.State.RUNNING

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def starter(self) -> str:
        return f"schedule {self.schedule}" if self.schedule else str(self.owner or "")

    @property
    def can_be_retried(self) -> bool:
        """Also while other steps still run."""
        return any(self.counts.get(state) for state in UNSUCCESSFUL)


class Step(models.Model):
    """A step of one run. It gets its job only when it is due, since the job's fields may hold earlier results."""

    class State(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"  # it has a job that is not over, whatever that job's own state
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"
        SKIPPED = "skipped"

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    position = models.PositiveIntegerField()
    name = models.CharField(max_length=names.MAX_LENGTH)
    app = models.CharField(max_length=names.MAX_LENGTH)
    queue = models.CharField(max_length=names.MAX_LENGTH)  # fixed when the run starts, since it says who may see it
    spec = models.JSONField()  # the fields of its job, with their references, and `each`
    is_array = models.BooleanField()  # or any other job that has a result for each task
    is_large = models.BooleanField()  # making its job may take many results into memory
    after = models.JSONField()  # the condition on each step that it follows
    followers = models.JSONField()
    ends = models.JSONField(default=dict)  # of those in `after` that have ended; so that none of them need be read

    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    code = models.CharField(max_length=32, blank=True)
    message = models.TextField(blank=True)
    job = models.BigIntegerField(null=True)  # an id, so that pruning need not look here
    due_at = models.DateTimeField(null=True)  # from when its conditions are met until it has a job
    full_queue = models.CharField(max_length=names.MAX_LENGTH, blank=True)  # it is not due until this one has room
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "name"], name="step_name"),
            models.CheckConstraint(
                condition=Q(due_at__isnull=True) | Q(state="pending", job__isnull=True), name="step_is_due_without_job"
            ),
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="step_due"),
            models.Index(fields=["full_queue", "id"], condition=Q(full_queue__gt=""), name="step_without_room"),
        ]

    def __str__(self) -> str:
        return f"step {self.name} of run {self.run_id}"

    @property
    def end(self) -> str | None:
        """As its followers see it; see `End`."""
        return None if self.state in UNFINISHED else self.code if self.state == Step.State.SKIPPED else self.state


UNFINISHED = (Step.State.PENDING, Step.State.RUNNING)
UNSUCCESSFUL = (Step.State.FAILED, Step.State.CANCELLED)
