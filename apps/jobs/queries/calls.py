"""The calls of a project's tasks as people see them, and which task sent which. No envelope is read."""

from collections.abc import Sequence
from typing import NamedTuple

from apps.accounts.permissions import Access
from apps.jobs.models import Job, TaskMessage
from controlplane.core.commands.functions import format_call, format_celery_call

_CHILDREN_SHOWN = 10
_CHILDREN_COUNTED = 1000


class CeleryCall(NamedTuple):
    """What a message says of itself. `args` and `kwargs` are Celery's texts for display."""

    id: str
    parent_id: str
    root_id: str
    args: str
    kwargs: str

    def format(self, task: str) -> str:
        return format_celery_call(task, self.args, self.kwargs)


class Relatives(NamedTuple):
    parent: Job | None
    children: list[Job]
    total: int  # of its children,
    has_more: bool  # unless there are too many to count


def celery_calls(jobs: Sequence[Job]) -> dict[int, CeleryCall]:
    """By job id, for those that were made from a message."""
    found = TaskMessage.objects.filter(job__in=[job.pk for job in jobs if job.message_size])
    columns = ("job", "celery_id", "parent_id", "root_id", "args_repr", "kwargs_repr")
    return {job: CeleryCall(*rest) for job, *rest in found.values_list(*columns)}


def arguments_of(jobs: Sequence[Job]) -> dict[int, str]:
    """By job id, each call of a project's task without its name, as "(42, kind='pdf')". It takes two queries."""
    found = {job: call.format("") for job, call in celery_calls(jobs).items()}
    others = [job.pk for job in jobs if job.pk not in found and not job.has_items]
    submitted = Job.objects.filter(id__in=others, params__has_keys=["args", "kwargs"])
    for job in submitted.select_related("definition").only("params", "definition__spec"):
        if job.definition.parsed.task:
            found[job.pk] = format_call("", job.params["kwargs"], job.params["args"])
    return found


def relatives(job: Job, call: CeleryCall, access: Access) -> Relatives:
    """An id may have several jobs, and a task's job is always newer than that of the task that sent it."""
    shown = Job.objects.only("name", "app", "state", "is_stopping").order_by("id")
    messages = TaskMessage.objects.filter(access.rows("job__queue", "job__app"))
    earlier = messages.filter(celery_id=call.parent_id, job__lt=job.pk).values_list("job", flat=True)
    parent = shown.filter(id=max(earlier, default=0)).first() if call.parent_id else None
    # In no order, which would sort all of a large chord.
    sent = messages.filter(parent_id__gt="", parent_id=call.id).values_list("job", flat=True)
    ids = sorted(child for child in sent[: _CHILDREN_COUNTED + 1] if child > job.pk)
    children = list(shown.filter(id__in=ids[:_CHILDREN_SHOWN]))
    return Relatives(parent, children, min(len(ids), _CHILDREN_COUNTED), len(ids) > _CHILDREN_COUNTED)
