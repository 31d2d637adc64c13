"""Making a schedule's job or run, for a due time or by hand."""

from collections.abc import Generator
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime

from django.db import transaction

from apps.accounts.models import User
from apps.accounts.permissions import SYSTEM
from apps.jobs.models import UNFINISHED, Dependency, Job
from apps.jobs.services.admission import admit, lock_queues
from apps.jobs.services.reader import SubmissionReader
from apps.jobs.transitions.create import Draft
from apps.jobs.transitions.create import create as create_jobs
from apps.policies.queries import PolicyResolver
from apps.schedules.models import Schedule
from apps.schedules.services.overlap import EarlierWork
from apps.workflows.models import Run, Workflow
from apps.workflows.transitions.create import create as create_run
from controlplane.core.cron.due_time import in_utc
from controlplane.core.parsing.errors import Invalid

Prepared = Draft | Workflow | Invalid


@dataclass(frozen=True, slots=True)
class Occasion:
    at: datetime
    user: User | None = None  # who runs it by hand
    key: str = ""
    digest: str = ""


def prepare(schedule: Schedule) -> Generator[None, None, Prepared]:
    """Against the app or workflow as that is now. It pauses after each slice of items, since there may be very many."""
    try:
        if workflow := schedule.workflow:
            _ = workflow.nodes  # read before any row is locked
            return workflow
        # Whoever saved the schedule was checked then.
        return (yield from SubmissionReader(SYSTEM).job_in_slices(schedule.job))
    except Invalid as refusal:
        return refusal


@transaction.atomic
def start(
    schedule: Schedule,
    prepared: Prepared,
    occasion: Occasion,
    replaced: EarlierWork | None,
    now: datetime,
    resolver: PolicyResolver,
) -> str:
    """Sets `last_job` or `last_run` for the caller to store, and returns a note. If it raises, nothing is cancelled."""
    if isinstance(prepared, Invalid):
        raise prepared
    params = schedule.params_at(occasion.at) if isinstance(prepared, Workflow) else {}
    if replaced and isinstance(prepared, Draft):
        lock_queues([prepared.job.queue])
    stopping = replaced.cancel(str(occasion.user or f"schedule {schedule}"), now) if replaced else []
    if isinstance(prepared, Workflow):
        run = Run(workflow=prepared.name, params=params, schedule=schedule.name, scheduled_at=occasion.at)
        run.owner, run.key, run.digest, run.after_jobs = occasion.user, occasion.key, occasion.digest, stopping
        create_run(run, prepared.nodes, now)
        note, job_id, run_id = f"Started run {run.pk}", None, run.pk
    else:
        job_id = _submit(schedule, prepared, occasion, stopping, now, resolver)
        note, run_id = f"Submitted job {job_id}", None
    going_on = Job.objects.filter(id__in=schedule.latest_jobs, state__in=UNFINISHED).values_list("id", flat=True)
    schedule.overlapped_jobs = [] if schedule.overlap == Schedule.Overlap.ALLOW else list(going_on)
    schedule.last_job, schedule.last_run = job_id, run_id
    note += f" in place of {replaced}" if replaced else ""
    return f"{note}. {occasion.user} ran it by hand, for {in_utc(occasion.at)}." if occasion.user else f"{note}."


def _submit(
    schedule: Schedule, draft: Draft, occasion: Occasion, after: list[int], now: datetime, resolver: PolicyResolver
) -> int:
    job = copy(draft.job)
    job.owner, job.schedule, job.scheduled_at = occasion.user, schedule.name, occasion.at
    job.name = job.name or schedule.name
    dependencies = [Dependency(parent_id=parent, on=Dependency.On.ANY) for parent in after]
    origin = f"Submitted to {job.queue} by {occasion.user}, who ran schedule {schedule}." if occasion.user else ""
    admit([job.queue])
    create_jobs([replace(draft, job=job, dependencies=dependencies, tasks=[], origin=origin)], now, resolver)
    return job.pk
