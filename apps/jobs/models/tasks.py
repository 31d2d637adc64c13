"""A job's tasks, and what they keep between attempts."""

from typing import Any, Self

import msgspec
from django.db import models
from django.db.models import Q

from apps.jobs.models.base import FastModel
from apps.jobs.models.enums import State, Wait
from apps.jobs.models.jobs import Job
from apps.jobs.models.states import check_move, sources
from controlplane.core.parsing import names
from controlplane.core.scheduling.lanes import DRIVER, Lane
from controlplane.core.scheduling.needs import Needs


class TaskQuerySet(models.QuerySet["Task"]):
    def driver(self) -> Self:
        return self.filter(index=DRIVER)

    def without_driver(self) -> Self:
        return self.filter(index__gte=0)

    def move(self, state: str, **fields: Any) -> int:
        """One UPDATE. Tasks that may not make this move are left as they are."""
        return self.filter(state__in=sources("task", state)).update(state=state, **fields)


class Task(FastModel):
    """One unit of a job's work, which is run as attempts. While it waits it has a `lane` if due, or else a `wait`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="tasks", db_index=False)
    index = models.IntegerField(default=0)
    own_params = models.JSONField(default=dict)  # over the job's
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    message = models.TextField(blank=True)  # the sentence for its state, where no look at the cluster is needed
    result = models.JSONField(null=True)
    result_error = models.TextField(blank=True, default="", db_default="")  # why the result that it wrote was ignored
    attempt_count = models.PositiveIntegerField(default=0)
    spent = models.JSONField(default=dict)  # Budgets
    failed_on = models.JSONField(default=list)  # [worker, host], the longest ago first

    queue = models.CharField(max_length=names.MAX_LENGTH)
    priority = models.IntegerField(default=0)  # the job's, repeated for the index
    app = models.CharField(max_length=names.MAX_LENGTH)
    needs = models.JSONField(default=dict)
    stay_on = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    leave = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    may_return = models.BooleanField(default=False)
    has_own_lane = models.BooleanField(default=False)  # shared with no other job
    in_group = models.JSONField(default=dict)  # the fields of its Lane that only a group's tasks have
    following = models.PositiveIntegerField(default=0)  # the unmade tasks that were due when it became due
    lane = models.CharField(max_length=24, null=True)  # noqa: DJ001 (null keeps it out of the index)
    parked = models.BooleanField(default=False)  # its lane is not read in every pass; see scheduler/parking.py

    wait = models.CharField(max_length=16, choices=Wait, blank=True)
    wait_from = models.DateTimeField(null=True)  # when its launch delay began
    draw = models.FloatField(default=0)  # for its launch delay
    due_at = models.DateTimeField(null=True)
    wake_at = models.DateTimeField(null=True)  # when the scheduler must next look at it
    revisable = models.BooleanField(default=False)  # its wait rests on a decision that a policy edit makes again
    hurried = models.BooleanField(default=False)  # "run now" has overruled that decision's delay

    objects = TaskQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job", "index"], name="task_index"),
            models.CheckConstraint(
                condition=Q(state=State.PENDING) | Q(state__in=State.values, lane__isnull=True),
                name="task_is_due_only_if_pending",
            ),
        ]
        indexes = [
            models.Index(
                fields=["parked", "lane", "-priority", "job", "id"], condition=Q(lane__isnull=False), name="task_due"
            ),
            models.Index(fields=["queue", "due_at"], condition=Q(lane__isnull=False), name="task_longest_due"),
            models.Index(fields=["wake_at"], condition=Q(wake_at__isnull=False), name="task_timer"),
            models.Index(fields=["id"], condition=Q(revisable=True), name="task_revisable"),
            models.Index(fields=["wait", "job"], condition=Q(wait__gt=""), name="task_by_wait"),
            models.Index(fields=["job", "state", "index"], name="task_by_state"),
            models.Index(fields=["job", "index"], condition=Q(result_error__gt=""), name="task_result_ignored"),
        ]

    def __str__(self) -> str:
        return f"task {self.index} of job {self.job_id}"

    def move(self, state: str) -> None:
        check_move("task", self.state, state)
        self.state = state

    @property
    def is_driver(self) -> bool:
        return self.index == DRIVER

    @property
    def params(self) -> dict[str, Any]:
        return dict((self.job.driver or {})["params"] if self.is_driver else self.job.params | self.own_params)

    @property
    def stands_for_unmade(self) -> bool:
        """Whether this is an array's newest row, not yet started, which queues on behalf of the tasks with no row."""
        return self.job.behaviour.makes_tasks_lazily and 0 <= self.index == self.job.made - 1 and not self.attempt_count

    def set_needs(self, needs: dict[str, Any]) -> None:
        """After a re-put they name its job's queue too, whose policy may call for a sandbox."""
        self.needs = needs if self.queue == self.job.queue else needs | {"first_queue": self.job.queue}

    def as_lane(self) -> Lane:
        needs, job = msgspec.convert(self.needs, Needs), self.job_id if self.has_own_lane else 0
        lane = Lane(self.queue, needs, self.stay_on, self.leave, self.may_return, job, self.is_driver, app=self.app)
        return msgspec.convert(msgspec.to_builtins(lane) | self.in_group, Lane) if self.in_group else lane


class ItemPage(models.Model):
    """The parameters of an array's tasks from `start` to `end`. A row for each would make submitting slow."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+", db_index=False)
    start = models.PositiveIntegerField()
    end = models.PositiveIntegerField()
    items = models.JSONField()
    call = models.CharField(max_length=48, null=True)  # noqa: DJ001 (the driver's request, which may arrive twice)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "end"], name="item_page_position")]
        indexes = [models.Index(fields=["call"], condition=Q(call__isnull=False), name="item_page_call")]

    def __str__(self) -> str:
        return f"items {self.start}-{self.end} of job {self.job_id}"


class TaskKey(models.Model):
    """A key under which a driver has added a task."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "key"], name="task_key")]

    def __str__(self) -> str:
        return self.key


class Checkpoint(models.Model):
    """The latest that a task has saved. A group shares one, under index 0."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+", db_index=False)
    task_index = models.IntegerField()
    data = models.BinaryField()
    attempt_id = models.BigIntegerField()  # with the serial of its request, which may arrive again, and late
    serial = models.BigIntegerField()
    saved_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "task_index"], name="one_checkpoint")]

    def __str__(self) -> str:
        return f"checkpoint of task {self.task_index} of job {self.job_id}"
