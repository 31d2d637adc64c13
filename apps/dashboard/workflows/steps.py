"""The steps of a run or of a workflow, as boxes of the graph and as rows of the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from apps.dashboard.views.common import PAGE
from apps.dashboard.workflows.graph import Box
from apps.jobs.models import State
from apps.jobs.queries import progress
from apps.workflows.models import UNSUCCESSFUL, Step
from apps.workflows.queries import previews
from apps.workflows.queries.reasons import StepStatus
from controlplane.core.parsing.units import format_duration
from controlplane.core.progress import Progress
from controlplane.core.workflows.conditions import On
from controlplane.core.workflows.steps import Node

Item = TypeVar("Item")

_NAMED = 4


class Row(NamedTuple):
    status: StepStatus
    follows: str
    progress: Progress | None
    result: str


@dataclass(frozen=True, slots=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    first: int  # counted from 1
    last: int
    total: int
    earlier: int | None  # where the neighbouring pages begin
    later: int | None


def page_of(items: Sequence[Item], start: int | None) -> Page[Item]:
    start = start if start and 0 < start < len(items) else 0
    stop = min(start + PAGE, len(items))
    earlier, later = max(0, start - PAGE) if start else None, stop if stop < len(items) else None
    return Page(items[start:stop], start + 1, stop, len(items), earlier, later)


def follows(after: Mapping[str, str]) -> str:
    """As "extract, load (on failure)"."""
    named = [name if on == On.SUCCESS else f"{name} (on {on})" for name, on in sorted(after.items())[:_NAMED]]
    return ", ".join(named) + (f" and {len(after) - _NAMED:,} more" if len(after) > _NAMED else "")


def first_unsuccessful(statuses: Sequence[StepStatus]) -> StepStatus | None:
    """The one that the run's reason names."""
    ended = [status for status in statuses if status.step.state in UNSUCCESSFUL]
    return min(ended, key=lambda each: (each.step.state != Step.State.FAILED, each.step.ended_at), default=None)


def rows_of(statuses: Sequence[StepStatus]) -> list[Row]:
    jobs = [status.job for status in statuses if status.job]
    reached = progress.of_jobs([job for job in jobs if job.behaviour.has_many_tasks or not job.is_finished])
    results = previews.of_results([job for job in jobs if job.is_finished])
    return [
        Row(
            status, follows(status.step.after), reached.get(status.step.job or 0), results.get(status.step.job or 0, "")
        )
        for status in statuses
    ]


def box_of_step(status: StepStatus) -> Box:
    step, job = status.step, status.job
    box = Box(step.name, step.after, status.state, status.state, job.pk if job else None)
    if job and step.is_array and job.size:
        done = Progress(job.count(State.SUCCEEDED), job.size)
        return box._replace(caption=f"{done.done:,} of {job.size:,} done", percent=done.percent)
    if step.started_at and step.ended_at:
        took = format_duration(max(0, (step.ended_at - step.started_at).total_seconds()))
        return box._replace(caption=f"{status.state}, {took}")
    return box


def box_of_node(node: Node) -> Box:
    return Box(node.name, node.after, f"{'each: ' * (node.spec.get('each') is not None)}{node.spec['app']}")
