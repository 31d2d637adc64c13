"""Jobs, their tasks and their history. Only `apps.jobs.transitions` changes the state in these rows."""

from operator import attrgetter
from typing import Any

import msgspec
from django.conf import settings
from django.db import models
from django.db.models import Q

from apps.catalog.models import App, Definition
from controlplane.core import names
from controlplane.core.lanes import DRIVER, Lane
from controlplane.core.needs import Needs, needs_of
from controlplane.core.outcomes import FAILURES, say_outcome
from controlplane.core.retry import Action, Budgets
from controlplane.wire.messages import GroupNews


class State(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    BACKOFF = "backoff"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


WAITING = (State.PENDING, State.BACKOFF)
UNFINISHED = (*WAITING, State.RUNNING)


class Kind(models.TextChoices):
    SINGLE = "single"
    ARRAY = "array"
    SERVICE = "service"
    GROUP = "group"


TASK_NOUNS: dict[str, str] = {Kind.SINGLE: "task", Kind.ARRAY: "task", Kind.SERVICE: "replica", Kind.GROUP: "rank"}


class Wait(models.TextChoices):
    """Why a waiting task is not due. Each but the last is also a reason code."""

    RETRY_BACKOFF = "retry_backoff"
    LAUNCH_DELAY = "launch_delay"
    NOT_BEFORE = "not_before"
    DEPENDENCY = "dependency"
    STOPPING = "stopping"
    HELD = "held"  # until its driver is ready, or its group has room


class GroupState(msgspec.Struct, frozen=True, omit_defaults=True):
    replacements: int = 0
    restarts: int = 0
    generation: int = 0  # each start of all members is one
    rendezvous: str = ""
    master_addr: str = ""
    master_port: int = 0
    news: GroupNews = msgspec.field(default_factory=GroupNews)
    broken_by: int | None = None  # the attempt whose decision the next generation waits on

    @property
    def spent(self) -> Budgets:
        return Budgets(replacements=self.replacements, restarts=self.restarts)


class Busy(models.Model):
    """For rows that are handled by the thousand: Django finds `pk` by several calls, also for every hash."""

    id: int
    pk = property(attrgetter("id"), models.Model.pk.fset)

    class Meta:
        abstract = True


class Job(Busy):
    app = models.ForeignKey(App, models.PROTECT, db_index=False)
    definition = models.ForeignKey(Definition, models.PROTECT, db_index=False, related_name="+")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, db_index=False)
    kind = models.CharField(max_length=8, choices=Kind, default=Kind.SINGLE)
    name = models.CharField(max_length=200, blank=True)
    tags = models.JSONField(default=list)
    params = models.JSONField(default=dict)
    queue = models.CharField(max_length=names.MAX_LENGTH)  # where it was submitted; a task may move on
    priority = models.IntegerField(default=0)
    policy = models.JSONField(default=dict)
    requires = models.JSONField(default=dict)  # with the app's
    not_before = models.DateTimeField(null=True)
    schedule = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    scheduled_at = models.DateTimeField(null=True)

    size = models.PositiveIntegerField(default=1)  # its tasks, without the driver
    made = models.PositiveIntegerField(default=0)  # those that have a row; an array makes them as they start
    has_items = models.BooleanField(default=False)
    is_open = models.BooleanField(default=False)  # its driver may still add tasks
    max_running = models.PositiveIntegerField(null=True)
    tolerated_failures = models.JSONField(default=int)

    driver = models.JSONField(null=True)  # {app, params, requires}
    driver_definition = models.ForeignKey(Definition, models.PROTECT, null=True, db_index=False, related_name="+")
    driver_state = models.CharField(max_length=10, choices=State, blank=True)
    awaits_driver = models.BooleanField(default=False)

    group = models.JSONField(null=True)  # GroupState

    # For the health monitor. A retry by hand starts them again.
    init_failures = models.PositiveIntegerField(default=0)
    process_failures = models.PositiveIntegerField(default=0)
    ever_ready = models.BooleanField(default=False)
    is_troubled = models.BooleanField(default=False)  # unfinished and with failures, so that a limit could end it
    is_capped = models.BooleanField(default=False)  # past limits.init_cap
    round = models.PositiveIntegerField(default=0)  # the retries by hand
    retried_at = models.DateTimeField(null=True)
    deadline_at = models.DateTimeField(null=True)  # the earlier of limits.deadline and the allocation timeout
    allocating_since = models.DateTimeField(null=True)  # a group, or a replacement in one, waits for room

    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    counts = models.JSONField(default=dict)  # its tasks by state, made or not
    end_code = models.CharField(max_length=32, blank=True)
    end_message = models.TextField(blank=True)
    has_dependants = models.BooleanField(default=False)
    set_aside_until = models.DateTimeField(null=True)  # by scheduling backoff

    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    is_being_pruned = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["queue", "id"], name="job_by_queue"),
            models.Index(fields=["created_at"], name="job_by_time"),
            models.Index(fields=["end_code", "id"], condition=Q(ended_at__isnull=False), name="job_by_end"),
            models.Index(fields=["ended_at"], condition=Q(ended_at__isnull=False), name="job_by_end_time"),
            models.Index(fields=["expires_at"], condition=Q(expires_at__isnull=False), name="job_expiry"),
            models.Index(fields=["state", "id"], name="job_by_state"),
            models.Index(fields=["schedule", "id"], condition=Q(schedule__gt=""), name="job_by_schedule"),
            models.Index(fields=["app", "id"], name="job_by_app"),
            models.Index(fields=["id"], condition=Q(is_troubled=True), name="job_troubled"),
            models.Index(fields=["deadline_at"], condition=Q(deadline_at__isnull=False), name="job_deadline"),
        ]

    def __str__(self) -> str:
        return f"{self.name or self.app_id} #{self.pk}"

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def submitter(self) -> str:
        return f"schedule {self.schedule}" if self.schedule else str(self.owner or "")

    @property
    def unmade(self) -> int:
        return max(0, self.size - self.made)

    @property
    def can_be_retried(self) -> bool:
        has_more_to_do = self.state != State.SUCCEEDED or State.FAILED in self.counts
        return self.is_finished and has_more_to_do and not self.is_being_pruned

    @property
    def group_state(self) -> GroupState:
        return msgspec.convert(self.group, GroupState, str_keys=True)

    def change_group(self, **fields: Any) -> None:
        self.group = msgspec.to_builtins(msgspec.structs.replace(self.group_state, **fields), str_keys=True)

    def count(self, *states: str) -> int:
        return sum(filter(None, map(self.counts.get, states)))

    def needs(self, of_driver: bool = False) -> dict[str, Any]:
        definition = self.driver_definition if of_driver else self.definition
        assert definition
        needs = needs_of((self.driver or {})["requires"] if of_driver else self.requires, definition.spec["pass_env"])
        return dict(msgspec.to_builtins(needs))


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


class TaskKey(models.Model):
    """A key under which a driver has added a task."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "key"], name="task_key")]

    def __str__(self) -> str:
        return self.key


class Tag(models.Model):
    """Repeats `Job.tags` in a form that both databases can index."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    name = models.CharField(max_length=100)

    class Meta:
        indexes = [models.Index(fields=["name", "job"], name="tag_by_name")]

    def __str__(self) -> str:
        return self.name


class Dependency(models.Model):
    class On(models.TextChoices):
        SUCCESS = "success"
        FAILURE = "failure"
        ANY = "any"

    job = models.ForeignKey(Job, models.CASCADE, related_name="dependencies")
    parent = models.ForeignKey(Job, models.CASCADE, related_name="+")
    on = models.CharField(max_length=8, choices=On)
    result = models.CharField(max_length=10, blank=True)  # how the parent first ended
    unheeded = models.BooleanField(default=False)  # the job has yet to act on the result

    class Meta:
        indexes = [models.Index(fields=["id"], condition=Q(unheeded=True), name="dependency_unheeded")]

    def __str__(self) -> str:
        return f"job {self.job_id} on {self.on} of job {self.parent_id}"

    @property
    def is_broken(self) -> bool:
        wanted = {"success": State.SUCCEEDED, "failure": State.FAILED}.get(self.on, self.result)
        return self.result not in ("", wanted)


class Task(Busy):
    """A waiting task is due (it has a `lane`), or it is not (it has a `wait`)."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="tasks", db_index=False)
    index = models.IntegerField(default=0)
    own_params = models.JSONField(default=dict)  # over the job's
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    message = models.TextField(blank=True)  # the sentence for its state, where no look at the cluster is needed
    result = models.JSONField(null=True)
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
    parked = models.BooleanField(default=False)  # its lane is left out of passes until a worker fits

    wait = models.CharField(max_length=16, choices=Wait, blank=True)
    wait_from = models.DateTimeField(null=True)  # when its launch delay began
    draw = models.FloatField(default=0)  # for its launch delay
    due_at = models.DateTimeField(null=True)
    wake_at = models.DateTimeField(null=True)  # when the scheduler must next look at it
    revisable = models.BooleanField(default=False)  # its wait rests on a decision that a policy edit makes again
    hurried = models.BooleanField(default=False)  # "run now" has overruled that decision's delay

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "index"], name="task_index")]
        indexes = [
            models.Index(
                fields=["parked", "lane", "-priority", "job", "id"], condition=Q(lane__isnull=False), name="task_due"
            ),
            models.Index(fields=["wake_at"], condition=Q(wake_at__isnull=False), name="task_timer"),
            models.Index(fields=["id"], condition=Q(revisable=True), name="task_revisable"),
            models.Index(fields=["wait", "job"], condition=Q(wait__gt=""), name="task_by_wait"),
            models.Index(fields=["job", "state", "index"], name="task_by_state"),
        ]

    def __str__(self) -> str:
        return f"task {self.index} of job {self.job_id}"

    @property
    def is_driver(self) -> bool:
        return self.index == DRIVER

    @property
    def params(self) -> dict[str, Any]:
        return dict((self.job.driver or {})["params"] if self.is_driver else self.job.params | self.own_params)

    @property
    def stands_for_unmade(self) -> bool:
        """The last row of an array holds the place of the tasks after it, until it starts."""
        return self.job.kind == Kind.ARRAY and 0 <= self.index == self.job.made - 1 and not self.attempt_count

    def as_lane(self) -> Lane:
        needs, job = msgspec.convert(self.needs, Needs), self.job_id if self.has_own_lane else 0
        lane = Lane(self.queue, needs, self.stay_on, self.leave, self.may_return, job, self.is_driver, app=self.app)
        return msgspec.convert(msgspec.to_builtins(lane) | self.in_group, Lane) if self.in_group else lane


class Attempt(Busy):
    """Live from its assignment until it has an `ended_at`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts")
    task = models.ForeignKey(Task, models.CASCADE, related_name="attempts", db_index=False)
    task_index = models.IntegerField()
    number = models.PositiveIntegerField()
    queue = models.CharField(max_length=names.MAX_LENGTH)
    worker = models.CharField(max_length=names.MAX_LENGTH)
    host = models.TextField()
    incarnation = models.CharField(max_length=32)
    assignment = models.BigIntegerField()
    cpus = models.FloatField(default=0)
    memory = models.BigIntegerField(default=0)
    gpus = models.JSONField(default=list)
    terms = models.JSONField()
    app = models.CharField(max_length=names.MAX_LENGTH)  # a driver's is not its job's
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
    stdout_size = models.BigIntegerField(null=True)
    stderr_size = models.BigIntegerField(null=True)

    # The decision, and what it takes to make it again under another policy.
    spent = models.JSONField(default=dict)
    draw = models.FloatField(default=0)
    decision = models.JSONField(null=True)
    counted = models.BooleanField(default=False)  # toward its job's failure limits
    is_fatal = models.BooleanField(default=False)  # its task failed for good, and has not been retried by hand
    cause = models.ForeignKey("failures.Cause", models.SET_NULL, null=True, db_index=False, related_name="attempts")
    needs_cause = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["task"], condition=Q(ended_at__isnull=True), name="one_live_attempt"),
            models.UniqueConstraint(fields=["task", "number"], name="attempt_number"),
            models.UniqueConstraint(fields=["incarnation", "assignment"], name="attempt_ticket"),
        ]
        indexes = [
            models.Index(fields=["worker", "job"], name="attempt_by_worker"),
            models.Index(fields=["assigned_at"], name="attempt_by_time"),
            models.Index(fields=["job", "ended_at"], condition=Q(counted=True), name="attempt_counted"),
            models.Index(fields=["id"], condition=Q(decision__isnull=False), name="attempt_decided"),
            *(
                models.Index(fields=[field, then], condition=Q(decision__isnull=False), name=f"decided_by_{field}")
                for field, then in (("app", "id"), ("queue", "id"), ("worker", "id"), ("exit_code", "job"))
            ),
            models.Index(fields=["id"], condition=Q(needs_cause=True), name="attempt_needs_cause"),
            models.Index(fields=["cause", "id"], condition=Q(cause__isnull=False), name="attempt_by_cause"),
            models.Index(fields=["cause", "job"], condition=Q(is_fatal=True), name="attempt_fatal"),
        ]

    def __str__(self) -> str:
        return f"Attempt {self.number} on {self.worker}"

    @property
    def ending(self) -> str:
        return say_outcome(self.outcome, self.exit_code, self.signal)

    @property
    def has_failed(self) -> bool:
        """Unless a rule has said otherwise, or its task had ended first."""
        return self.outcome in FAILURES and bool(self.decision) and self.decision["action"] != Action.SUCCEED

    def title(self, job: Job) -> str:
        """Says whose attempt it is, where the job has more than one task."""
        if self.task_index == DRIVER:
            return f"Attempt {self.number} of the driver on {self.worker}"
        task = "" if job.kind == Kind.SINGLE else f" of {TASK_NOUNS[job.kind]} {self.task_index}"
        return f"Attempt {self.number}{task} on {self.worker}"

    def story(self, job: Job) -> str:
        return f"{self.title(job)}: {self.ending}. {self.detail}".strip()


class LogChunk(models.Model):
    """The bytes from `start` to `end` of a stream. Bytes, because output need not be text."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="chunks", db_index=False)
    stream = models.CharField(max_length=6)
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "stream", "start"], name="chunk_position")]

    def __str__(self) -> str:
        return f"{self.stream} {self.start}-{self.end} of attempt {self.attempt_id}"


class Event(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="events")
    at = models.DateTimeField()
    kind = models.CharField(max_length=24)
    message = models.TextField()
    data = models.JSONField(default=dict)

    def __str__(self) -> str:
        return self.message


class Submission(models.Model):
    """What an Idempotency-Key has been used for."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False, related_name="+")
    key = models.CharField(max_length=255)
    digest = models.CharField(max_length=64)
    first_job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="+")  # the key is pruned with it
    job_ids = models.JSONField(default=list)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="submission_key")]

    def __str__(self) -> str:
        return self.key


class BulkAction(models.Model):
    """One action on every job that matched a filter. It goes through them by id, so it meets each once."""

    class Verb(models.TextChoices):
        CANCEL = "cancel"
        RETRY = "retry"
        RUN_NOW = "run-now"

    action = models.CharField(max_length=8, choices=Verb)
    filter = models.JSONField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False, related_name="+")
    role = models.CharField(max_length=16)
    apps = models.JSONField(default=list)
    matched = models.PositiveIntegerField()
    last_job = models.BigIntegerField()  # later submissions are left alone
    after_job = models.BigIntegerField(default=0)
    done = models.PositiveIntegerField(default=0)
    skipped = models.PositiveIntegerField(default=0)
    first_refusal = models.TextField(blank=True)
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["id"], condition=Q(finished_at__isnull=True), name="action_unfinished")]

    def __str__(self) -> str:
        return f"{self.action} of {self.matched:,} jobs"
