"""A job's counts, in the form that the health monitor's rules take."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Count

from apps.jobs.models import UNFINISHED, Attempt, Job, State, Task
from controlplane.core.failures.health import JobStats, Meter
from controlplane.core.policy.resolution import Policy
from controlplane.core.scheduling import launch_delay


def job_stats(
    job: Job, policy: Policy, now: datetime, unsaved: Collection[Attempt] = (), driver_failure: str = ""
) -> JobStats:
    """`unsaved` are those of its attempts whose changes are not written yet."""
    init, process = _failures(job, policy["limits.window"], now, unsaved)
    return JobStats(
        init_failures=init,
        process_failures=process,
        ever_ready=job.ever_ready,
        has_work_left=has_work_left(job),
        alive=job.count(State.RUNNING),
        driver_failure=driver_failure,
        failed_tasks=job.count(State.FAILED),
        array_size=job.size if job.behaviour.tolerates_failures else None,
        age=(now - (job.retried_at or job.created_at)).total_seconds(),
    )


def meters(job: Job, policy: Policy, now: datetime) -> list[Meter]:
    return job.behaviour.meters(job, job_stats(job, policy, job.ended_at or now), policy)


def has_work_left(job: Job) -> bool:
    return job.is_open or job.awaits_driver or job.count(*UNFINISHED) > 0


def with_live_attempts(job_ids: Collection[int]) -> set[int]:
    """A job that is pending has one too if that was sent ahead, and it may have started by now."""
    return set(Attempt.objects.filter(job__in=job_ids, ended_at=None).values_list("job", flat=True))


def deadline_at(job: Job, policy: Policy) -> datetime | None:
    spans = [(job.retried_at or job.created_at, "limits.deadline"), (job.allocating_since, "group.allocation_timeout")]
    ends = [start + timedelta(seconds=policy[key]) for start, key in spans if start and policy[key] is not None]
    return min(ends, default=None)


def due_with(task: Task, policy: Policy, now: datetime) -> int:
    """How many of the unmade tasks for which this due one stands are due too."""
    longest = policy["launch.delay"]
    elapsed = (now - task.wait_from).total_seconds() / longest if longest and task.wait_from else 1
    return launch_delay.due_after(task.draw, task.job.unmade, elapsed)


def _failures(job: Job, window: float | None, now: datetime, unsaved: Collection[Attempt]) -> tuple[int, int]:
    if window is None or not (job.init_failures or job.process_failures):
        return job.init_failures, job.process_failures
    since = now - timedelta(seconds=window)
    stored = job.attempts.filter(counted=True, ended_at__gt=since).exclude(id__in=[a.pk for a in unsaved])
    counts = stored.aggregate(failed=Count("id"), once_ready=Count("ready_at"))
    fresh = [attempt for attempt in unsaved if attempt.counted and attempt.ended_at and attempt.ended_at > since]
    process = counts["once_ready"] + sum(attempt.ready_at is not None for attempt in fresh)
    return counts["failed"] + len(fresh) - process, process
