"""Workflows' recent runs, and how their steps went."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_

from django.db.models import Min, OuterRef, Q, QuerySet, Subquery

from apps.workflows.models import Run, Step, Workflow


def recent_runs(runs: QuerySet[Run], names: Collection[str], most: int) -> dict[str, list[Run]]:
    """By workflow, newest first. The index bounds both queries, however many runs there are."""
    oldest = runs.filter(workflow=OuterRef("name")).order_by("-id").values("id")[most - 1 : most]
    floors = Workflow.objects.filter(name__in=names).annotate(floor=Subquery(oldest)).values_list("name", "floor")
    wanted = reduce(or_, [Q(workflow=name, id__gte=floor or 0) for name, floor in floors], Q(id__in=[]))
    found: dict[str, list[Run]] = {name: [] for name in names}
    for run in sorted(runs.filter(wanted).defer("params"), key=lambda run: -run.pk):
        found[run.workflow].append(run)
    return found


def step_names(runs: Sequence[Run]) -> list[str]:
    named = Step.objects.filter(run__in=runs).values("name").annotate(first=Min("position"))
    return [step["name"] for step in named.order_by("first", "name")]


def step_states(runs: Sequence[Run], names: Collection[str]) -> dict[tuple[int, str], str]:
    """By run and name."""
    stored = Step.objects.filter(run__in=runs, name__in=names).values_list("run", "name", "state")
    return {(run, name): state for run, name, state in stored}
