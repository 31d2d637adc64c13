"""The webhook events for jobs that have ended."""

from collections.abc import Iterable, Iterator

from apps.jobs.models import Job
from apps.webhooks.transitions import Notice

_LIMITS = (
    *("process_failure_limit", "init_failure_limit", "failed_tasks", "deadline"),
    *("too_many_failed_members", "allocation_timeout"),
)


def for_ended_jobs(jobs: Iterable[Job]) -> Iterator[Notice]:
    for job in jobs:
        data = {name: getattr(job, name) for name in ("id", "name", "kind", "queue", "tags", "state", "counts")}
        data |= {"app": job.app_id, "reason": {"code": job.end_code, "message": job.end_message}}
        if job.end_code in _LIMITS:
            yield Notice("job.limit_reached", data)
        yield Notice(f"job.{job.state}", data)
