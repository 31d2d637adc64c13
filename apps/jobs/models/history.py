"""A job's attempts, their logs, and its history of events."""

from datetime import datetime

import msgspec
from django.db import models
from django.db.models import Q

from apps.jobs.models.base import FastModel
from apps.jobs.models.enums import AttemptState
from apps.jobs.models.jobs import Job
from apps.jobs.models.states import check_move
from apps.jobs.models.tasks import Task
from controlplane.core.failures.counting import FAILED_ATTEMPTS, CountsAs, counts_as
from controlplane.core.failures.served import Served
from controlplane.core.outcomes import CHORD_UNLOCK, FAILURES, Outcome, Raised, format_outcome, tell
from controlplane.core.parsing import names
from controlplane.core.progress import Progress
from controlplane.core.scheduling.lanes import DRIVER


class AttemptManager(models.Manager["Attempt"]):
    def get_queryset(self) -> models.QuerySet["Attempt"]:
        return super().get_queryset().defer(*Attempt.read_on_demand)


class Attempt(FastModel):
    """One run of a task on a worker. It is live from its assignment until it has an `ended_at`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts")
    task = models.ForeignKey(Task, models.CASCADE, related_name="attempts", db_index=False)
    task_index = models.IntegerField()
    number = models.PositiveIntegerField()
    queue = models.CharField(max_length=names.MAX_LENGTH)
    # Its job's queue, if a re-put has sent it to another.
    first_queue = models.CharField(max_length=names.MAX_LENGTH, blank=True, default="", db_default="")
    worker = models.CharField(max_length=names.MAX_LENGTH)
    host = models.TextField()
    incarnation = models.CharField(max_length=32)
    assignment = models.BigIntegerField()
    cpus = models.FloatField(default=0)
    memory = models.BigIntegerField(default=0)
    gpus = models.JSONField(default=list)
    terms = models.JSONField()
    app = models.CharField(max_length=names.MAX_LENGTH)  # a driver's is not its job's
    version = models.PositiveIntegerField(null=True)  # of that app
    round = models.PositiveIntegerField(default=0)  # its job's
    retry = models.PositiveIntegerField(null=True)  # which retry after a failure it is, if it is one,
    in_place = models.BooleanField(default=False)  # and whether on the worker of that failure
    is_ahead = models.BooleanField(default=False)  # sent before its worker had a free slot
    is_probe = models.BooleanField(default=False)
    generation = models.PositiveIntegerField(null=True)
    withheld = models.BooleanField(default=False)  # a member has its room, but is not sent until its driver is ready
    stop = models.CharField(max_length=10, blank=True)  # desired state: the outcome to record once it has stopped

    assigned_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ready_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, blank=True)
    exit_code = models.IntegerField(null=True)
    signal = models.CharField(max_length=16, blank=True)
    detail = models.TextField(blank=True)
    peak_memory = models.BigIntegerField(null=True)
    cpu_seconds = models.FloatField(null=True)  # user and system time, with its children's
    stdout_size = models.BigIntegerField(null=True)
    stderr_size = models.BigIntegerField(null=True)
    progress = models.JSONField(null=True)  # {done, total, message}, and the `serial` of the report that said so
    exception = models.JSONField(null=True)  # a Raised, less its traceback
    exception_name = models.TextField(blank=True, default="", db_default="")  # its class's, without the module
    traceback = models.TextField(blank=True, default="", db_default="")
    # What its `self.retry()` made, if its job was submitted to Mulligan and so has no TaskMessage.
    retry_envelope = models.TextField(blank=True, default="", db_default="")

    # The decision, and what it takes to make it again under another policy.
    spent = models.JSONField(default=dict)
    draw = models.FloatField(default=0)
    decision = models.JSONField(null=True)
    reput_to = models.TextField(blank=True, default="", db_default="")  # its decision's queue, if that is another
    counted = models.BooleanField(default=False)  # toward its job's failure limits
    is_fatal = models.BooleanField(default=False)  # its task failed for good, and has not been retried by hand
    is_final = models.BooleanField(
        default=False, db_default=False
    )  # its Celery task has been told that no retry follows
    cause = models.ForeignKey("failures.Cause", models.SET_NULL, null=True, db_index=False, related_name="attempts")
    needs_cause = models.BooleanField(default=False)

    due_at: datetime | None = None  # since when its task had been due; not stored, so known only as it is assigned
    served: Served | None = None  # not stored; `add_served` sets it

    read_on_demand = ("traceback", "retry_envelope")
    objects = AttemptManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["task"], condition=Q(ended_at__isnull=True), name="one_live_attempt"),
            models.UniqueConstraint(fields=["task", "number"], name="attempt_number"),
            models.UniqueConstraint(fields=["incarnation", "assignment"], name="attempt_ticket"),
            models.CheckConstraint(
                condition=Q(ended_at__isnull=True, outcome="") | Q(ended_at__isnull=False, outcome__gt=""),
                name="attempt_has_an_outcome_if_ended",
            ),
        ]
        indexes = [
            models.Index(fields=["worker", "job"], name="attempt_by_worker"),
            models.Index(fields=["assigned_at"], name="attempt_by_time"),
            models.Index(fields=["job", "ended_at"], condition=Q(counted=True), name="attempt_counted"),
            models.Index(fields=["id"], condition=Q(decision__isnull=False), name="attempt_decided"),
            models.Index(fields=["ended_at", "id"], condition=Q(decision__isnull=False), name="decided_by_end"),
            models.Index(
                fields=["version", "ended_at"], condition=Q(decision__isnull=False), name="decided_by_version"
            ),
            models.Index(
                fields=["first_queue", "ended_at"],
                condition=Q(decision__isnull=False, first_queue__gt=""),
                name="decided_by_first_queue",
            ),
            *(
                models.Index(fields=[field, then], condition=Q(decision__isnull=False), name=f"decided_by_{field}")
                for field, then in (("app", "id"), ("queue", "id"), ("worker", "id"), ("exit_code", "job"))
            ),
            models.Index(
                fields=["exception_name", "job"], condition=Q(exception_name__gt=""), name="attempt_by_exception"
            ),
            models.Index(fields=["reput_to", "job"], condition=Q(reput_to__gt=""), name="attempt_by_reput"),
            models.Index(fields=["id"], condition=Q(needs_cause=True), name="attempt_needs_cause"),
            models.Index(fields=["cause", "id"], condition=Q(cause__isnull=False), name="attempt_by_cause"),
            models.Index(fields=["cause", "job"], condition=Q(is_fatal=True), name="attempt_fatal"),
        ]

    def __str__(self) -> str:
        return f"Attempt {self.number} on {self.worker}"

    @property
    def state(self) -> AttemptState:
        return (
            AttemptState.ENDED if self.ended_at else AttemptState.STARTED if self.started_at else AttemptState.ASSIGNED
        )

    def start(self, at: datetime) -> None:
        check_move("attempt", self.state, AttemptState.STARTED)
        self.started_at = at

    def end(self, at: datetime, outcome: str) -> None:
        check_move("attempt", self.state, AttemptState.ENDED)
        self.ended_at, self.outcome = at, outcome

    @property
    def is_driver(self) -> bool:
        return self.task_index == DRIVER

    @property
    def reached(self) -> Progress | None:
        return Progress.of(self.progress) if self.progress else None

    @property
    def raised(self) -> Raised | None:
        """The exception that ended it, without the traceback."""
        return msgspec.convert(self.exception, Raised) if self.exception and self.outcome == Outcome.EXCEPTION else None

    @property
    def ending(self) -> str:
        """In a few words, so without an exception's message."""
        return format_outcome(self.outcome, self.exit_code, self.signal, self.exception_name)

    @property
    def full_ending(self) -> str:
        message = self.exception.get("message", "") if self.exception else ""
        return format_outcome(self.outcome, self.exit_code, self.signal, self.exception_name, message)

    @property
    def is_poll(self) -> bool:
        """Celery looked whether a chord's header has finished, and will look again."""
        return self.app == CHORD_UNLOCK and (raised := self.raised) is not None and raised.action == "celery_retry"

    @property
    def is_failure(self) -> bool:
        return self.outcome in FAILURES and not self.is_poll

    @property
    def has_failed(self) -> bool:
        """Its program failed, which speaks against its worker and its queue. A lost attempt does not."""
        return self.is_failure and self.counts_as_failure

    @property
    def counts_as(self) -> CountsAs | None:
        return counts_as(self.outcome, self.decision, self.is_poll)

    @property
    def counts_as_failure(self) -> bool:
        return bool(self.decision) and self.counts_as in FAILED_ATTEMPTS

    @property
    def aftermath(self) -> str:
        """What came of its decision, once `served` is set."""
        return self.served.describe(self.decision["delay"]) if self.served else ""

    def title(self, job: Job) -> str:
        """Says whose attempt it is, where the job has more than one task."""
        if self.is_driver:
            return f"Attempt {self.number} of the driver on {self.worker}"
        task = f" of {job.behaviour.task_noun} {self.task_index}" if job.behaviour.has_many_tasks else ""
        return f"Attempt {self.number}{task} on {self.worker}"

    def story(self, job: Job) -> str:
        return tell(self.title(job), self.full_ending, self.detail)


class Recount(models.Model):
    """A decision changed after its attempt was counted. The scheduler corrects the roll-ups, and deletes this."""

    attempt = models.BigIntegerField()
    before = models.JSONField()
    after = models.JSONField()

    def __str__(self) -> str:
        return f"recount of attempt {self.attempt}"


class LogChunk(models.Model):
    """The bytes from `start` to `end` of a stream. Bytes, because output need not be text."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="chunks", db_index=False)
    stream = models.CharField(max_length=6)
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    data = models.BinaryField()
    # A worker of 0.1.0 records neither of these.
    line = models.BigIntegerField(null=True)  # how many lines of the stream had ended before `start`
    order = models.BinaryField(null=True)  # the numbers of `controlplane.wire.log_order`, as MessagePack

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "stream", "start"], name="chunk_position")]

    def __str__(self) -> str:
        return f"{self.stream} {self.start}-{self.end} of attempt {self.attempt_id}"


class Event(models.Model):
    """One entry in a job's history."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="events")
    at = models.DateTimeField()
    kind = models.CharField(max_length=24)
    message = models.TextField()
    data = models.JSONField(default=dict)

    def __str__(self) -> str:
        return self.message
