"""One job, read with prepared statements: this lies between the end of every call and its caller."""

from typing import NamedTuple

from apps.accounts.permissions import Access
from apps.common.lookups import find
from apps.jobs.models import Attempt, Dependency, Job, Task
from apps.jobs.queries.reasons import Status
from apps.jobs.sql import dependants, rows
from apps.jobs.sql.statements import fetch
from controlplane.core.progress import Progress
from controlplane.core.scheduling.waiting import Reason


class Ended(NamedTuple):
    status: Status
    task: Task
    dependencies: list[Dependency]


def find_job(job_id: int, access: Access) -> Job:
    """Or a 404."""
    for job in rows.by_id(Job, [job_id]):
        if access.includes(job.queue, job.app_id):
            return job
    return find(Job.objects.none(), id=job_id)


def of_ended_single(job: Job) -> Ended | None:
    """What `Explainer` and the serializers would read, or None for any other job."""
    if not job.is_finished or job.behaviour.has_many_tasks or job.driver:
        return None
    tasks = rows.read(Task, fetch(*rows.query(Task, 'job_id = %s AND "index" = 0', [job.pk])))
    if not tasks:  # it is being pruned
        return None
    [task] = tasks
    latest = rows.query(Attempt, "task_id = %s AND number = %s AND progress IS NOT NULL", [task.pk, task.attempt_count])
    reported = next((Progress.of(row.progress) for row in rows.read(Attempt, fetch(*latest)) if row.progress), None)
    status = Status(Reason(job.end_code, job.end_message), progress=job.behaviour.progress(job, reported))
    dependencies = rows.read(Dependency, fetch(*rows.query(Dependency, "job_id = %s ORDER BY id", [job.pk])))
    return Ended(status, task, dependencies)


def failed_dependants(job: Job, access: Access, most: int = 2**31 - 1) -> list[int]:
    """Without those in other teams' queues."""
    ids = dependants.failed_because_of(job.pk, most)
    if access.queues is None:
        return ids
    return sorted(Job.objects.filter(access.rows(app=None), id__in=ids).values_list("id", flat=True))


def count_failed_dependants(job: Job, access: Access, most: int) -> int:
    """Those that a retry with dependants would revive, counted up to `most`."""
    return len(failed_dependants(job, access, most)) if job.has_dependants and job.can_be_retried else 0
