"""The tasks of a job that has many: their shares by state, and a page of them as cells."""

from dataclasses import dataclass
from typing import NamedTuple

from apps.jobs.models import Job, State, Task
from apps.jobs.queries import tasks

_CELLS = 400
_LEFT_TO_RIGHT = (State.SUCCEEDED, State.FAILED, State.RUNNING, State.BACKOFF, State.PENDING, State.CANCELLED)
_THINNEST = 0.4


class Share(NamedTuple):
    state: str
    tasks: int
    left: float
    width: float


@dataclass(frozen=True, slots=True)
class Grid:
    noun: str
    shares: list[Share]
    cells: list[Task]
    earlier: int | None  # the indexes at which the neighbouring pages begin
    later: int | None


def grid(job: Job, state: str, start: int) -> Grid:
    states = [state] if state in State.values else []
    cells = tasks.window(job, start, _CELLS + 1, states=states, with_results=False)
    before = tasks.window(job, start, _CELLS, backward=True, states=states, with_results=False) if start else []
    later = cells.pop().index if len(cells) > _CELLS else None
    return Grid(job.behaviour.task_noun, _shares(job), cells, before[0].index if before else None, later)


def _shares(job: Job) -> list[Share]:
    """One failure in a million still shows."""
    widths = {state: max(_THINNEST, job.count(state) / job.size * 100) for state in _LEFT_TO_RIGHT if job.count(state)}
    shares, left = [], 0.0
    for state, width in widths.items():
        scaled = width / sum(widths.values()) * 100
        shares.append(Share(state, job.count(state), round(left, 2), round(scaled, 2)))
        left += scaled
    return shares
