"""Ends a job when its work is done or it has reached a limit."""

from collections.abc import Sequence

from apps.jobs.models import Attempt, Job, JobEnd, State
from apps.jobs.queries.reasons import Explainer
from apps.jobs.queries.stats import deadline_at, has_work_left, job_stats
from apps.jobs.transitions.unit_of_work import UnitOfWork
from controlplane.core.failures import health
from controlplane.core.parsing.units import format_count


def review(changes: UnitOfWork, jobs: Sequence[Job]) -> None:
    """End those of these jobs that should end now."""
    for job in jobs:
        if not job.is_finished and (ending := judge(changes, job)):
            changes.end(job, *ending)


def judge(
    changes: UnitOfWork, job: Job, unsaved: Sequence[Attempt] = (), driver_failure: str = "", last: JobEnd | None = None
) -> JobEnd | None:
    """How the job ends now, if it does. `last` is how its latest task to end did so."""
    is_done = not has_work_left(job)
    natural = job.behaviour.completion(job, last) if is_done else None
    if natural and natural.state == State.SUCCEEDED and not job.count(State.FAILED) and not driver_failure:
        return natural  # work that is done is not undone by a deadline that passed a moment ago
    policy = changes.policy(job)
    stats = job_stats(job, policy, changes.now, unsaved, driver_failure)
    if (found := job.behaviour.verdict(job, stats, policy, changes.now)) and not (natural and found.code == "deadline"):
        return JobEnd(State.FAILED, found.code, f"{found.message} {_cause(changes, job, found.code, unsaved)}".strip())
    if natural:
        return natural

    job.deadline_at = deadline_at(job, policy)
    job.is_troubled = bool(job.init_failures or job.process_failures or job.count(State.FAILED) or job.group)
    if job.is_capped != health.is_capped(stats, policy):
        job.is_capped = not job.is_capped
        counted = f"{format_count(stats.init_failures, 'init failure')} count toward limits.init_cap"
        effect = (
            f"of {policy['limits.init_cap']}, so nothing new starts" if job.is_capped else "now, so tasks start again"
        )
        changes.note(job, "init_cap", f"{counted} {effect}.", capped=job.is_capped)
    return None


def _cause(changes: UnitOfWork, job: Job, code: str, unsaved: Sequence[Attempt]) -> str:
    if code == "allocation_timeout":
        return Explainer(changes.now).statuses([job])[job.pk].reason.message
    latest = next((attempt for attempt in reversed(unsaved) if attempt.counted), None)
    return latest.story(job) if latest and code not in ("driver_failed", "deadline") else ""
