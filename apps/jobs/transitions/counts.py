"""Keeping the counts of jobs by queue and state."""

from collections import Counter

from apps.jobs.models import WAITING, Job, JobCount

Changes = Counter[tuple[str, str, str]]  # by what `counted_as` gives

_FOLDED_TOGETHER = 5000


def counted_as(job: Job) -> tuple[str, str, str]:
    """Only waiting jobs are told apart by app, which keeps the rows few."""
    return job.queue, job.state, job.app_id if job.state in WAITING else ""


def as_rows(changes: Changes) -> list[JobCount]:
    return [JobCount(queue=queue, state=state, app=app, change=n) for (queue, state, app), n in changes.items() if n]


def compact() -> None:
    """Replace the appended changes by their sums. It deletes by id, since rows may be added meanwhile."""
    rows = list(JobCount.objects.order_by("-id")[:_FOLDED_TOGETHER])
    sums: Changes = Counter()
    for row in rows:
        sums[row.queue, row.state, row.app] += row.change
    if len(sums) < len(rows):
        JobCount.objects.filter(id__in=[row.pk for row in rows]).delete()
        JobCount.objects.bulk_create(as_rows(sums))
