"""A page of a workflow's runs by a page of its steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from apps.dashboard.workflows.steps import Page, page_of
from apps.workflows.models import Run
from apps.workflows.queries import history

_SHORTEST_BAR = 6


class Column(NamedTuple):
    run: Run
    height: int  # how long it took, in percent of the longest


@dataclass(frozen=True, slots=True)
class RunGrid:
    columns: list[Column]
    longest: float
    page: Page[str]
    rows: list[tuple[str, list[tuple[int, str | None]]]]  # for each step, each run's id and the step's state in it


def run_grid(runs: Sequence[Run], present: Sequence[str], sought: str, start: int | None, now: datetime) -> RunGrid:
    """The workflow's present steps come first, and then those that only these runs have."""
    names = dict.fromkeys([*present, *history.step_names(runs)])
    page = page_of([name for name in names if sought.lower() in name.lower()], start)
    states = history.step_states(runs, page.items)
    seconds = [max(0, ((run.ended_at or now) - run.created_at).total_seconds()) for run in runs]
    longest = max(seconds, default=0)
    heights = [max(_SHORTEST_BAR, round(100 * each / (longest or 1))) for each in seconds]
    rows = [(name, [(run.pk, states.get((run.pk, name))) for run in runs]) for name in page.items]
    return RunGrid(list(map(Column, runs, heights)), longest, page, rows)
