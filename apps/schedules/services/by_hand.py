"""Running a schedule now, for the present or for a past time."""

from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime

from django.db import IntegrityError, transaction
from django.utils import timezone

from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.lookups import find
from apps.common.wake import wake_scheduler
from apps.jobs.models import Submission
from apps.jobs.services import idempotency
from apps.policies.queries import PolicyResolver
from apps.schedules.models import LAST_TIME, Schedule
from apps.schedules.queries import queues_of_schedule
from apps.schedules.serializers import RunScheduleInput
from apps.schedules.services.overlap import EarlierWork
from apps.schedules.services.roles import find_own, require_for_schedule, require_to_replace
from apps.schedules.services.starting import Occasion, Prepared, prepare, start
from apps.workflows.models import Run
from controlplane.core.cron import due_time
from controlplane.core.parsing.errors import Conflict, FieldErrors, Invalid

Overlap = Schedule.Overlap

_AUDITED = ("last_at", "last_job", "last_run")


@dataclass(frozen=True, slots=True)
class Started:
    schedule: str
    scheduled_at: datetime | None
    job: int | None
    run: int | None
    is_new: bool = False


def run_schedule(actor: Actor, name: str, data: object, key: str | None = None) -> Started:
    """It may be paused, and its next due time stays. The same key again gives the same job or run."""
    schedule = find_own(actor, name, "run a schedule")
    require_for_schedule(actor, "run this schedule", schedule)
    digest = "" if key is None else idempotency.digest_for(key, ["schedule", name, data])
    if repeat := _repeated(actor, key, digest):
        return repeat
    at, overlap = _read(schedule, data)
    occasion = Occasion(at, actor.user, key or "", digest)
    prepared = _finish(prepare(schedule))
    try:
        with transaction.atomic():
            schedule.take_last_time(find(Schedule.objects.select_for_update(), name=name))
            return _repeated(actor, key, digest) or _start(actor, schedule, prepared, occasion, overlap)
    except IntegrityError:  # the key has just been used for something else
        if repeat := _repeated(actor, key, digest):
            return repeat
        raise


def _read(schedule: Schedule, data: object) -> tuple[datetime, str]:
    errors, now = FieldErrors(), timezone.now()
    fields, at = RunScheduleInput.read(data, errors), now.replace(microsecond=0)
    if fields.get("at") is not None:
        with errors.at("at"):
            at = due_time.read_past(fields["at"], schedule.cron, schedule.timezone, now)
    errors.raise_any()
    return at, fields.get("overlap") or (Overlap.ALLOW if schedule.overlap == Overlap.ALLOW else Overlap.SKIP)


def _finish(steps: Generator[None, None, Prepared]) -> Prepared:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]


def _start(actor: Actor, schedule: Schedule, prepared: Prepared, occasion: Occasion, overlap: str) -> Started:
    now, earlier = timezone.now(), None if overlap == Overlap.ALLOW else EarlierWork(schedule)
    if earlier and overlap == Overlap.SKIP:
        raise Conflict(
            f"Schedule {schedule} was not run, since its {earlier} is {earlier.state}. Wait for it, "
            "or set overlap: allow runs both, and replace cancels the earlier one.",
            "overlap",
        )
    if earlier:
        require_to_replace(actor, "run this schedule", schedule)
    before = audit.fields_of(schedule, *_AUDITED)
    try:
        schedule.last_note = start(schedule, prepared, occasion, earlier, now, PolicyResolver())
    except Invalid as refusal:  # of what is stored, and not of this request
        raise Conflict(f"Schedule {schedule} cannot run as it is. {refusal}", "refused") from None
    schedule.last_at, schedule.is_failing = now, False
    schedule.save(update_fields=LAST_TIME)
    if occasion.key and (job := schedule.last_job):
        Submission.objects.create(
            user=actor.user, key=occasion.key, digest=occasion.digest, first_job_id=job, job_ids=[job]
        )
    after, queues = audit.fields_of(schedule, *_AUDITED), queues_of_schedule(schedule)
    audit.record(
        actor, "schedule.run", f"schedule:{schedule}", schedule.last_note, before=before, after=after, queue=queues
    )
    wake_scheduler()
    return Started(schedule.name, occasion.at, schedule.last_job, schedule.last_run, is_new=True)


def _repeated(actor: Actor, key: str | None, digest: str) -> Started | None:
    if key is None:
        return None
    if run := Run.objects.filter(owner=actor.user, key=key, key__gt="").first():
        if run.digest != digest:
            raise idempotency.reused(key, f"run {run.pk}")
        return Started(run.schedule, run.scheduled_at, None, run.pk)
    earlier = Submission.objects.filter(user=actor.user, key=key).select_related("first_job").first()
    if earlier and (job := earlier.first_job):
        if earlier.digest != digest:
            raise idempotency.reused(key, f"job {job.pk}")
        return Started(job.schedule, job.scheduled_at, job.pk, None)
    return None
