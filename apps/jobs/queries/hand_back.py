"""The jobs of one Celery broker, sorted by what going back to Celery's own workers means for them."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from apps.catalog.models import App
from apps.jobs.models import UNFINISHED, WAITING, Attempt, Job, Task, TaskMessage
from controlplane.core.scheduling.fleet import PROJECT_LABELS

_BROKER = f"requires__labels__{PROJECT_LABELS['celery']}"
_IS_LIVE = Exists(Attempt.objects.filter(job=OuterRef("pk"), ended_at=None))
_MOST_LISTED = 20


class BrokerJobs:
    """With `queues`, only the jobs that are now in one of those."""

    def __init__(self, broker: str, queues: Collection[str] = ()) -> None:
        self._broker, self._queues = broker, queues
        self.all = Job.objects.filter(**{_BROKER: broker}, message__isnull=False)

    def _chosen(self, jobs: QuerySet[Job]) -> QuerySet[Job]:
        return (
            jobs.filter(Exists(Task.objects.filter(job=OuterRef("pk"), queue__in=self._queues)))
            if self._queues
            else jobs
        )

    def movable(self) -> QuerySet[Job]:
        """Those that wait, and those whose end Celery has not heard of."""
        is_due = Q(state__in=WAITING) | Q(is_unsettled=True, ended_at__isnull=False, is_stopping=False)
        return self._chosen(self.all.filter(is_due, ~_IS_LIVE))

    def summary(self) -> dict[str, Any]:
        movable = self.movable()
        waiting = movable.filter(ended_at=None).values_list("tasks__queue").annotate(Count("id"))
        running = self._chosen(self.all.filter(id__in=Attempt.objects.filter(ended_at=None).values("job")))
        unfinished = Job.objects.filter(state__in=UNFINISHED)
        everywhere = Counter(dict(unfinished.filter(message__isnull=False).values_list(_BROKER).annotate(Count("id"))))
        here = everywhere.pop(self._broker, 0)
        apps = [app.name for app in App.objects.select_related("definition") if app.definition.parsed.celery_task]
        return {
            "waiting": dict(sorted(waiting)),
            "unsettled": movable.filter(ended_at__isnull=False).count(),
            "running": running.count(),
            "running_jobs": list(running.order_by("id").values_list("id", flat=True)[:_MOST_LISTED]),
            "in_other_queues": here - self._chosen(self.all.filter(state__in=UNFINISHED)).count(),
            "without_message": self._chosen(unfinished.filter(app__in=apps, message=None)).count(),
            "other_brokers": dict(everywhere),
        }


def messages_for(jobs: Iterable[Job]) -> list[dict[str, Any]]:
    """What it takes to publish each of these waiting jobs again, oldest first."""
    by_id = {job.pk: job for job in jobs}
    stored = TaskMessage.objects.filter(job__in=by_id).values_list("job", Coalesce("retry_envelope", "envelope"))
    envelopes = {job: bytes(envelope).decode() for job, envelope in stored}
    return [
        {
            "job": task.job_id,
            "round": by_id[task.job_id].round,
            "queue": task.queue,
            "priority": by_id[task.job_id].priority,
            "eta": task.due_at if task.wait else None,
            "envelope": envelopes[task.job_id],
        }
        for task in Task.objects.filter(job__in=envelopes).defer("result").order_by("job")
    ]
