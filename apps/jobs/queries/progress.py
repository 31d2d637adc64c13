"""How far jobs have come."""

from collections.abc import Sequence

from django.db.models import F

from apps.jobs.models import Attempt, Job
from controlplane.core.progress import Progress
from controlplane.core.scheduling.lanes import DRIVER


def of_jobs(jobs: Sequence[Job]) -> dict[int, Progress | None]:
    """By job id, in one query. What a driver reports stands for its whole job."""
    started = [job.pk for job in jobs if job.started_at]
    latest = Attempt.objects.filter(
        task__job__in=started, task__index__in=(DRIVER, 0), number=F("task__attempt_count"), progress__isnull=False
    )
    stored = latest.values_list("job", "task_index", "progress") if started else []
    reported = {(job, index): Progress.of(progress) for job, index, progress in stored if progress}
    return {
        job.pk: reported.get((job.pk, DRIVER)) or job.behaviour.progress(job, reported.get((job.pk, 0))) for job in jobs
    }
