"""Reading the latest jobs of a scope for a replay."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from apps.accounts.permissions import Access
from apps.common.read_only import read_only
from apps.configuration.queries import in_scope
from apps.jobs.models import Attempt, Event, Job
from apps.jobs.queries.evidence import Evidence
from apps.policies.queries import PolicyResolver
from controlplane.core.failures.replay import Effect, JobReplay, RecordedAttempt, replay_group

DAYS = 7
_JOBS_TOGETHER = 200
_ROWS_A_SECOND = 2000  # the time allowed, for rules that have much output to search


@dataclass(slots=True)
class HistoryEffect(Effect):
    jobs: int = 0
    days: int = DAYS
    sampled: bool = False


@read_only()
def replay_history(
    scope: str, access: Access, keys: set[str], resolver: PolicyResolver, now: datetime, most: int
) -> HistoryEffect:
    theirs = in_scope(scope, "job__") & access.rows("job__queue", "job__app")
    recent = Attempt.objects.filter(theirs, assigned_at__gte=now - timedelta(days=DAYS))
    if not keys & {"attempt.timeout", "limits.deadline"}:  # only these can touch a job that never failed
        recent = recent.filter(decision__isnull=False)
    latest = list(recent.order_by("-id").values_list("job", flat=True)[:most])
    ids, found = list(dict.fromkeys(latest)), HistoryEffect(sampled=len(latest) == most)
    deadline = time.monotonic() + 1 + most / _ROWS_A_SECOND
    for first in range(0, len(ids), _JOBS_TOGETHER):
        jobs = Job.objects.in_bulk(ids[first : first + _JOBS_TOGETHER])
        room = most - found.attempts
        ended = Attempt.objects.filter(job__in=jobs, ended_at__isnull=False).order_by("-job_id", "id")
        attempts = list(ended[: room + 1])
        if is_cut := len(attempts) > room:
            attempts = _whole_jobs(attempts)
        evidence = Evidence((a, resolver.for_job(jobs[a.job_id])) for a in attempts if a.decision)
        beginnings = _beginnings(jobs)
        for (job_id, number), rows in groupby(attempts, lambda attempt: (attempt.job_id, attempt.round)):
            if time.monotonic() > deadline:
                is_cut = True
                break
            job = jobs[job_id]
            began = beginnings[job_id][: number + 1][-1]
            _replay(job, [_run(attempt, job, evidence, began) for attempt in rows], resolver, found)
            found.jobs += not number
        if is_cut:
            found.sampled = True
            break
    return found


def _beginnings(jobs: dict[int, Job]) -> dict[int, list[datetime]]:
    """When each was submitted, and each time that it was retried by hand."""
    found = {job.pk: [job.created_at] for job in jobs.values()}
    retried = Event.objects.filter(job__in=[job for job in jobs.values() if job.round], kind="retried")
    for job_id, at in retried.order_by("id").values_list("job", "at"):
        found[job_id].append(at)
    return found


def _whole_jobs(attempts: list[Attempt]) -> list[Attempt]:
    """Without the job that was cut off, unless it is the only one: its beginning can be replayed by itself."""
    return [attempt for attempt in attempts if attempt.job_id != attempts[-1].job_id] or attempts[:-1]


def _replay(job: Job, runs: list[RecordedAttempt], resolver: PolicyResolver, found: HistoryEffect) -> None:
    if job.behaviour.runs_together:
        replay_group(runs, job.size, resolver.for_job(job), found)
    else:
        JobReplay(runs, job.size if job.behaviour.tolerates_failures else None, resolver.for_job(job), found).run()


def _run(attempt: Attempt, job: Job, evidence: Evidence, began: datetime) -> RecordedAttempt:
    assert attempt.ended_at
    return RecordedAttempt(
        attempt.task_index,
        attempt.worker,
        evidence.ending(attempt, job),
        assigned_at=(attempt.assigned_at - began).total_seconds(),
        ended_at=(attempt.ended_at - began).total_seconds(),
        ready_at=(attempt.ready_at - began).total_seconds() if attempt.ready_at else None,
        timeout=attempt.terms["timeout"],
        draw=attempt.draw,
        decision=attempt.decision,
        was_withheld=attempt.withheld,
    )
