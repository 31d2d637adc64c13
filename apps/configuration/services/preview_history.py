"""Reading the latest jobs of a scope for a replay, under today's policy and under a proposed one."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, groupby

from apps.accounts.permissions import Access
from apps.common.read_only import read_only
from apps.common.slots import Window
from apps.configuration.queries import visible_in_scope
from apps.jobs.models import Attempt, Event, Job
from apps.jobs.queries.evidence import Evidence, reads_output
from apps.policies.queries import PolicyResolver
from controlplane.core.failures.comparison import Effect
from controlplane.core.failures.replay import Course, JobReplay, RecordedAttempt, replay_group
from controlplane.core.policy.resolution import Policy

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
    scope: str,
    access: Access,
    keys: set[str],
    today: PolicyResolver,
    proposed: PolicyResolver,
    now: datetime,
    most: int,
) -> HistoryEffect:
    theirs = visible_in_scope(scope, access, "job__")
    attempts_in_scope, window = Attempt.objects.filter(theirs), Window(timedelta(days=DAYS), now)
    recent = [attempts_in_scope.filter(window.ends, decision__isnull=False).order_by("-ended_at", "-id")]
    if keys & {"attempt.timeout", "limits.deadline"}:  # only these can touch a job that never failed
        recent.insert(0, attempts_in_scope.filter(assigned_at__gte=window.start).order_by("-id"))  # no index has ends
    latest = [list(rows.values_list("job", flat=True)[:most]) for rows in recent]
    ids, found = list(dict.fromkeys(chain(*latest))), HistoryEffect(sampled=any(len(own) == most for own in latest))
    deadline = time.monotonic() + 1 + most / _ROWS_A_SECOND
    for first in range(0, len(ids), _JOBS_TOGETHER):
        jobs = Job.objects.in_bulk(ids[first : first + _JOBS_TOGETHER])
        room = most - found.attempts
        ended = Attempt.objects.filter(job__in=jobs, ended_at__isnull=False).order_by("-job_id", "id")
        attempts = list(ended[: room + 1])
        if is_cut := len(attempts) > room:
            attempts = _whole_jobs(attempts)
        policies = {pk: (today.for_job(job), proposed.for_job(job)) for pk, job in jobs.items()}
        reading = {pk: max(both, key=reads_output) for pk, both in policies.items()}
        evidence = Evidence((attempt, reading[attempt.job_id]) for attempt in attempts if attempt.decision)
        beginnings = _beginnings(jobs)
        for (job_id, number), rows in groupby(attempts, lambda attempt: (attempt.job_id, attempt.round)):
            if time.monotonic() > deadline:
                is_cut = True
                break
            job = jobs[job_id]
            began = beginnings[job_id][: number + 1][-1]
            runs = [_run(attempt, job, evidence, began) for attempt in rows]
            found.add(*(_replay(job, runs, policy) for policy in policies[job_id]))
            found.attempts += len(runs)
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


def _replay(job: Job, runs: list[RecordedAttempt], policy: Policy) -> Course:
    if job.behaviour.runs_together:
        return replay_group(runs, job.size, policy)
    return JobReplay(runs, job.size if job.behaviour.tolerates_failures else None, policy).run()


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
