"""A job, and what ties it to others."""

from collections.abc import Mapping
from typing import Any

import msgspec
from django.conf import settings
from django.db import models
from django.db.models import Q

from apps.catalog.models import App, Definition
from apps.jobs.models.base import FastModel
from apps.jobs.models.enums import FINISHED, UNFINISHED, JobKind, State
from apps.jobs.models.kinds import BEHAVIOURS, Behaviour
from apps.jobs.models.states import check_move
from controlplane.core.failures.retry import Budgets
from controlplane.core.parsing import names
from controlplane.core.scheduling.needs import needs_of
from controlplane.wire.messages import GroupStatus

UNREADABLE = "unreadable"  # the end code of a job whose message can never be run
REPLACED = "replaced"  # and of a step's job that its run has gone on without


class GroupState(msgspec.Struct, frozen=True, omit_defaults=True):
    """A group's generation, budgets and addresses, stored as JSON in `Job.group`."""

    replacements: int = 0
    restarts: int = 0
    free: int = 0  # restarts that a rule or the code has granted
    generation: int = 0  # each start of all members is one
    rendezvous: str = ""
    master_addr: str = ""
    master_port: int = 0
    news: GroupStatus = msgspec.field(default_factory=GroupStatus)
    broken_by: int | None = None  # the attempt whose decision the next generation waits on

    @property
    def spent(self) -> Budgets:
        return Budgets(replacements=self.replacements, restarts=self.restarts, free=self.free)


class Job(FastModel):
    """One submission of an app. Its state sums up those of its tasks."""

    app = models.ForeignKey(App, models.PROTECT, db_index=False)
    definition = models.ForeignKey(Definition, models.PROTECT, db_index=False, related_name="+")
    version = models.PositiveIntegerField(null=True)  # its definition's number
    pinned = models.JSONField(null=True)  # see core/scheduling/overrides.py
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, db_index=False)
    kind = models.CharField(max_length=8, choices=JobKind, default=JobKind.SINGLE)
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
    run = models.BigIntegerField(null=True)  # the id of the workflow run whose step `name` it is

    size = models.PositiveIntegerField(default=1)  # its tasks, without the driver
    made = models.PositiveIntegerField(default=0)  # those that have a row; an array makes them as they start
    sent_ahead = models.PositiveIntegerField(default=0, db_default=0)  # of an array: its tasks with Wait.SENT
    has_items = models.BooleanField(default=False)
    is_open = models.BooleanField(default=False)  # its driver may still add tasks
    max_running = models.PositiveIntegerField(null=True)
    tolerated_failures = models.JSONField(default=int)

    driver = models.JSONField(null=True)  # {app, params, requires}
    driver_definition = models.ForeignKey(Definition, models.PROTECT, null=True, db_index=False, related_name="+")
    driver_state = models.CharField(max_length=10, choices=State, blank=True)
    awaits_driver = models.BooleanField(default=False)

    group = models.JSONField(null=True)  # GroupState

    concurrency_key = models.TextField(null=True)  # noqa: DJ001 (null keeps it out of the index)
    concurrency_limit = models.PositiveIntegerField(null=True)
    key_claim = models.TextField(null=True)  # noqa: DJ001 (the key within its scope, while it waits for it or holds it)
    holds_key = models.BooleanField(default=False, db_default=False)

    # For a job that was made from a Celery message.
    message_size = models.PositiveIntegerField(default=0, db_default=0)  # of the envelope that it runs next
    is_unsettled = models.BooleanField(default=False, db_default=False)  # Celery has not been told of an end
    settler = models.CharField(
        max_length=32, blank=True, default="", db_default=""
    )  # the incarnation that is to tell it, or a backlog; see scheduler/settlements.py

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
    is_stopping = models.BooleanField(default=False, db_default=False)  # it has ended, but not all of its programs
    has_deferred_work = models.BooleanField(default=False, db_default=False)  # see transitions/deferred.py
    has_dependants = models.BooleanField(default=False)
    set_aside_until = models.DateTimeField(null=True)  # by scheduling backoff

    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    # Of a job with many tasks: the most that one attempt has used, and whose that was.
    peak_memory = models.BigIntegerField(null=True)
    peak_task = models.PositiveIntegerField(null=True)
    is_being_pruned = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(state__in=UNFINISHED, ended_at__isnull=True)
                | Q(state__in=FINISHED, ended_at__isnull=False),
                name="job_has_an_end_if_finished",
            )
        ]
        indexes = [
            models.Index(fields=["queue", "id"], name="job_by_queue"),
            models.Index(fields=["created_at"], name="job_by_time"),
            models.Index(fields=["end_code", "id"], condition=Q(ended_at__isnull=False), name="job_by_end"),
            models.Index(fields=["ended_at"], condition=Q(ended_at__isnull=False), name="job_by_end_time"),
            models.Index(fields=["expires_at"], condition=Q(expires_at__isnull=False), name="job_expiry"),
            models.Index(fields=["state", "id"], name="job_by_state"),
            models.Index(fields=["schedule", "id"], condition=Q(schedule__gt=""), name="job_by_schedule"),
            models.Index(fields=["run", "id"], condition=Q(run__isnull=False), name="job_by_run"),
            models.Index(fields=["app", "id"], name="job_by_app"),
            models.Index(fields=["id"], condition=Q(is_troubled=True), name="job_troubled"),
            models.Index(fields=["deadline_at"], condition=Q(deadline_at__isnull=False), name="job_deadline"),
            models.Index(fields=["schedule"], condition=Q(is_stopping=True), name="job_stopping"),
            models.Index(fields=["id"], condition=Q(has_deferred_work=True), name="job_deferred"),
            models.Index(fields=["size"], condition=Q(size__gt=1, ended_at__isnull=True), name="job_with_many_tasks"),
            models.Index(
                fields=["concurrency_key", "id"], condition=Q(concurrency_key__isnull=False), name="job_by_key"
            ),
            models.Index(
                fields=["holds_key", "key_claim", "-priority", "id"],
                condition=Q(key_claim__isnull=False),
                name="job_key_claim",
            ),
            models.Index(
                fields=["settler", "id"], condition=Q(is_unsettled=True, ended_at__isnull=False), name="job_unsettled"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name or self.app_id} #{self.pk}"

    @property
    def behaviour(self) -> Behaviour:
        return BEHAVIOURS[self.kind]

    def move(self, state: str) -> None:
        check_move("job", self.state, state)
        self.state = state

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def is_over(self) -> bool:
        """It has ended, and its programs are gone. That is what others wait for."""
        return self.is_finished and not self.is_stopping

    @property
    def concurrency(self) -> Mapping[str, Any] | None:
        return {"key": self.concurrency_key, "limit": self.concurrency_limit} if self.concurrency_key else None

    @concurrency.setter
    def concurrency(self, given: Mapping[str, Any] | None) -> None:
        self.concurrency_key, self.concurrency_limit = (given["key"], given["limit"]) if given else (None, None)

    @property
    def lacks_key(self) -> bool:
        """It may start nothing until it is given its key."""
        return self.concurrency_key is not None and not self.holds_key

    @property
    def waits_for_key(self) -> bool:
        return self.key_claim is not None and not self.holds_key and not self.is_finished

    @property
    def submitter(self) -> str:
        return f"schedule {self.schedule}" if self.schedule else str(self.owner or "")

    @property
    def unmade(self) -> int:
        return max(0, self.size - self.made)

    @property
    def can_be_retried(self) -> bool:
        has_more_to_do = self.state != State.SUCCEEDED or State.FAILED in self.counts
        is_barred = self.is_being_pruned or self.end_code in (UNREADABLE, REPLACED)
        return self.is_finished and has_more_to_do and not is_barred

    @property
    def will_run_driver(self) -> bool:
        """Whether its driver runs when it goes on or is retried."""
        return bool(self.driver) and (self.behaviour.runs_together or self.driver_state != State.SUCCEEDED)

    @property
    def group_state(self) -> GroupState:
        return msgspec.convert(self.group, GroupState, str_keys=True)

    def change_group(self, **fields: Any) -> None:
        self.group = msgspec.to_builtins(msgspec.structs.replace(self.group_state, **fields), str_keys=True)

    def count(self, *states: str) -> int:
        return sum(filter(None, map(self.counts.get, states)))

    def version_for(self, of_driver: bool) -> int | None:
        return self.driver_definition.number if of_driver and self.driver_definition else self.version

    def needs(self, of_driver: bool = False) -> dict[str, Any]:
        definition = self.driver_definition if of_driver else self.definition
        assert definition
        requires = (self.driver or {})["requires"] if of_driver else self.requires
        spec = definition.parsed
        return dict(msgspec.to_builtins(needs_of(requires, spec.pass_env, spec.runs, spec.task)))


class Tag(models.Model):
    """Repeats `Job.tags` in a form that both databases can index."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    name = models.CharField(max_length=100)

    class Meta:
        indexes = [models.Index(fields=["name", "job"], name="tag_by_name")]

    def __str__(self) -> str:
        return self.name


class RunNotice(models.Model):
    """Tells a workflow's run that one of its jobs is over, or has been retried. It is deleted once it is heeded."""

    run = models.BigIntegerField()
    job = models.BigIntegerField()

    def __str__(self) -> str:
        return f"job {self.job} of run {self.run}"


class KeyNotice(models.Model):
    """Tells the scheduler that a concurrency key's holders or waiters have changed. It is deleted once it is heeded."""

    claim = models.TextField()
    is_freed = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["is_freed", "id"], name="key_notice_order")]

    def __str__(self) -> str:
        return self.claim


_WANTED = {"success": State.SUCCEEDED, "failure": State.FAILED}


class Dependency(models.Model):
    """Makes `job` wait until `parent` has ended in the way that `on` names."""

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
        return self.result not in ("", _WANTED.get(self.on, self.result))

    @staticmethod
    def broken() -> Q:
        return Q(*(Q(on=on) & ~Q(result__in=("", wanted)) for on, wanted in _WANTED.items()), _connector=Q.OR)
