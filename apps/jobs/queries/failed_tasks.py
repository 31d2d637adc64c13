"""The tasks of one job that have failed for good, each with what its last attempt said."""

from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Count, F, Min

from apps.jobs.models import Attempt, Job, State, Task
from apps.jobs.queries import tasks
from apps.jobs.queries.error_lines import error_lines

_PAGE = 10
_MOST_COUNTED = 1000
_MOST_CAUSES = 5


class FailedTask(NamedTuple):
    task: Task
    attempt: Attempt | None  # its last
    said: str


class CauseCount(NamedTuple):
    tasks: int
    example: FailedTask


@dataclass(frozen=True, slots=True)
class FailedTasks:
    rows: list[FailedTask]
    earlier: int | None  # the indexes at which the neighbouring pages begin
    later: int | None
    causes: list[CauseCount]  # the commonest, where one page does not show all tasks,
    counted: int  # among so many of the first

    @property
    def have_params(self) -> bool:
        return any(row.task.own_params for row in self.rows)


def page(job: Job, start: int) -> FailedTasks:
    listed = tasks.window(job, start, _PAGE + 1, states=[State.FAILED], with_results=False)
    before = tasks.window(job, start, _PAGE, backward=True, states=[State.FAILED], with_results=False) if start else []
    later = listed.pop().index if len(listed) > _PAGE else None
    common = _common_causes(job) if before or later else {}
    examples = list(job.tasks.filter(index__in=common).defer("result")) if common else []
    described = _describe([*listed, *examples])
    counts = [CauseCount(count, described[index]) for index, count in common.items() if index in described]
    rows, counted = [described[task.index] for task in listed], min(job.count(State.FAILED), _MOST_COUNTED)
    return FailedTasks(rows, before[0].index if before else None, later, counts, counted)


def _common_causes(job: Job) -> dict[int, int]:
    """How many tasks each has failed, by the index of the first of them."""
    first = job.tasks.without_driver().filter(state=State.FAILED).order_by("index").values("id")[:_MOST_COUNTED]
    fatal = Attempt.objects.filter(task__in=first, number=F("task__attempt_count")).exclude(cause=None)
    counts = fatal.values("cause").annotate(tasks=Count("id"), first=Min("task_index")).order_by("-tasks", "first")
    return {row["first"]: row["tasks"] for row in counts[:_MOST_CAUSES]}


def _describe(failed: list[Task]) -> dict[int, FailedTask]:
    found = Attempt.objects.filter(task__in=failed, number=F("task__attempt_count"))
    last = {attempt.task_id: attempt for attempt in found}
    said = error_lines(list(last.values()))
    return {
        task.index: FailedTask(task, attempt, said.get(attempt.pk, "") if attempt else "")
        for task in failed
        for attempt in [last.get(task.pk)]
    }
