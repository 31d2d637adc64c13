import hashlib
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.db import models

from controlplane.core.parsing import names
from controlplane.core.parsing.units import format_duration
from controlplane.core.scheduling.fleet import PROJECT_LABELS, Offer


class Project(NamedTuple):
    """The Celery app or Django site whose tasks a worker runs."""

    kind: str
    name: str
    tasks: int


class TaskList(models.Model):
    """The tasks that a project declares. Every pass reads the workers, so their rows hold only its digest."""

    digest = models.CharField(max_length=32, primary_key=True)
    names = models.JSONField()

    def __str__(self) -> str:
        return self.digest


@lru_cache(maxsize=256)
def _task_names(digest: str) -> frozenset[str]:
    return frozenset(TaskList.objects.get(digest=digest).names)


class Worker(models.Model):
    """A name, and its latest incarnation. Operators write the drain; the scheduler writes the rest."""

    class Presence(models.TextChoices):
        ONLINE = "online"
        OFFLINE = "offline"
        LOST = "lost"

    name = models.CharField(max_length=names.MAX_LENGTH, unique=True)
    incarnation = models.CharField(max_length=32)
    release = models.CharField(max_length=64)
    offer = models.JSONField()
    presence = models.CharField(max_length=8, choices=Presence, default=Presence.ONLINE)
    started_at = models.DateTimeField()

    last_beat = models.BigIntegerField(default=0)
    seen_at = models.DateTimeField()
    deaf_since = models.DateTimeField(null=True)  # it is heard, but hears no answer
    log_backlog = models.BigIntegerField(default=0, db_default=0)  # bytes of output that it has yet to deliver
    short_of_disk = models.TextField(blank=True)
    shutting_down = models.BooleanField(default=False)
    last_assignment = models.BigIntegerField(default=0)
    hold = models.JSONField(null=True)

    drained = models.BooleanField(default=False)  # outlasts a restart, so that a machine can be rebooted
    drain_deadline = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def parsed_offer(self) -> Offer:
        offer = msgspec.convert(self.offer, Offer)
        return offer if self.tasks is None else msgspec.structs.replace(offer, tasks=self.tasks)

    @property
    def tasks(self) -> frozenset[str] | None:
        """Those that its project declares, if it has one."""
        if "task_list" not in self.offer:
            return None
        with suppress(TaskList.DoesNotExist):  # it has been replaced and pruned since this row was read
            return _task_names(self.offer["task_list"])
        return frozenset()

    @property
    def project(self) -> Project | None:
        if self.tasks is None or not (kind := next(filter(PROJECT_LABELS.get, self.offer["runs"]), None)):
            return None
        own = [name for name in self.tasks if not (kind == "celery" and name.startswith("celery."))]
        return Project(kind, self.offer["labels"].get(PROJECT_LABELS[kind], ""), len(own))

    def set_offer(self, offer: Offer) -> None:
        """The caller saves the worker."""
        stored = msgspec.to_builtins(msgspec.structs.replace(offer, tasks=None))
        if offer.tasks is not None:
            listed = sorted(name for name in offer.tasks if "\0" not in name)
            stored["task_list"] = digest = hashlib.blake2b(msgspec.json.encode(listed), digest_size=16).hexdigest()
            if digest != (self.offer or {}).get("task_list"):
                TaskList.objects.bulk_create([TaskList(digest, listed)], ignore_conflicts=True)
        self.offer = stored

    @cached_property
    def active_quarantines(self) -> list["Quarantine"]:
        return list(self.quarantines.filter(Quarantine.ACTIVE).order_by("app"))

    @property
    def quarantined_apps(self) -> list[str]:
        return [row.app for row in self.active_quarantines if row.state != Quarantine.State.PROBATION]

    @property
    def runs(self) -> list[str]:
        """The kinds of app that it can run."""
        return [*([] if "task_list" in self.offer else ["command"]), *self.offer.get("runs", ())]

    @property
    def has_sandbox(self) -> bool:
        return bool(self.offer.get("sandbox"))

    @property
    def state(self) -> str:
        draining = self.presence == self.Presence.ONLINE and (self.drained or self.shutting_down)
        return "draining" if draining else self.presence

    @property
    def out_of_touch_since(self) -> datetime:
        return self.deaf_since or self.seen_at

    @property
    def is_fit(self) -> bool:
        """Whether it takes work whenever it is in touch."""
        return self.state == self.Presence.ONLINE and not self.short_of_disk

    @property
    def is_behind_with_logs(self) -> bool:
        """Some output is always on its way."""
        return self.presence == self.Presence.ONLINE and self.log_backlog > 4 * 2**20

    def why_unavailable(self, now: datetime) -> str:
        """Why it takes no work, to follow "is"; empty if it does."""
        if self.state != self.Presence.ONLINE:
            return self.state
        if now - self.seen_at > timedelta(seconds=settings.WORKER_TIMEOUT / 2):
            return f"silent for {format_duration((now - self.seen_at).total_seconds())}"
        if self.deaf_since:
            return "not in touch with the scheduler"
        return f"short of disk ({self.short_of_disk})" if self.short_of_disk else ""


class Quarantine(models.Model):
    """An app that is kept from a worker. Ended ones stay, as history."""

    class State(models.TextChoices):
        SUSPECTED = "suspected"  # it gets only probes, until attempts elsewhere show whether this is an outage
        HELD = "held"
        PROBATION = "probation"  # its cooldown is over, and it gets one attempt as soon as there is one
        PROBING = "probing"

    ACTIVE = models.Q(ended_at=None) & ~models.Q(state=State.SUSPECTED)

    worker = models.ForeignKey(Worker, models.CASCADE, related_name="quarantines")
    app = models.CharField(max_length=names.MAX_LENGTH)
    queue = models.CharField(max_length=names.MAX_LENGTH)  # whose policy applies
    state = models.CharField(max_length=10, choices=State)
    evidence = models.TextField()
    attempts = models.JSONField(default=list)  # [{id, job}] of the latest failures
    times = models.PositiveIntegerField(default=1)
    began_at = models.DateTimeField()
    held_at = models.DateTimeField()
    until = models.DateTimeField()
    probe = models.BigIntegerField(null=True)  # an attempt's id
    ended_at = models.DateTimeField(null=True)
    ending = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["worker", "app"], condition=models.Q(ended_at__isnull=True), name="one_quarantine"
            )
        ]

    def __str__(self) -> str:
        return f"{self.app} on worker {self.worker_id}"

    @property
    def has_probe(self) -> bool:
        return self.state == self.State.PROBING or (self.state == self.State.SUSPECTED and self.probe is not None)

    def wants_probe(self, now: datetime) -> bool:
        if self.state == self.State.SUSPECTED:
            return self.probe is None and self.until <= now
        return self.state == self.State.PROBATION


class Lease(models.Model):
    """The one row that says which scheduler leads. A row, because advisory locks fail behind a pooler."""

    epoch = models.BigIntegerField(default=0)
    host = models.TextField(blank=True)
    pid = models.IntegerField(default=0)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "scheduler_lease"  # as released

    def __str__(self) -> str:
        return f"epoch {self.epoch}, held by process {self.pid} on {self.host}"

    def lasts(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at > now

    @classmethod
    def is_held(cls, now: datetime) -> bool:
        return cls.objects.filter(expires_at__gt=now).exists()
