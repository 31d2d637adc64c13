"""A job's tasks in the order of their indexes. Those that an array has not made yet are shown like the others."""

from collections.abc import Collection

import msgspec
from django.db.models import Min, QuerySet, RowRange, Sum, TextField, Window
from django.db.models.functions import Cast, Coalesce, Length, RowNumber

from apps.jobs.models import UNFINISHED, Job, State, Task
from apps.jobs.queries import items

_PAGE_BYTES = 4 * 2**20


def window(
    job: Job,
    start: int,
    count: int,
    backward: bool = False,
    states: Collection[str] = (),
    among: range | None = None,
    with_results: bool = True,
) -> list[Task]:
    """Up to `count` tasks from the index `start` on or, with `backward`, just before it."""
    span = _span(job, start, backward, among)
    rows = _rows(job, span, states)
    rows = rows if with_results else rows.defer("result")
    made = list(rows.order_by("-index")[:count])[::-1] if backward else list(rows.order_by("index")[:count])
    for task in made:
        task.state = State.CANCELLED if _is_being_cancelled(job) and task.state in UNFINISHED else task.state

    state = State.CANCELLED if job.is_finished else State.PENDING
    indexes = range(max(span.start, job.made), span.stop) if not states or state in states else range(0)
    indexes = indexes[-count:] if backward else indexes[: count - len(made)]
    unmade = [Task(job=job, index=index, state=state, queue=job.queue) for index in indexes]
    items.fill(job, unmade)
    return [*made, *unmade][-count:]


def count_that_fit(
    job: Job, start: int, count: int, backward: bool = False, states: Collection[str] = (), among: range | None = None
) -> int:
    """How many tasks of that window fit in a page's bytes, but at least one. No result leaves the database."""
    shared, order = len(msgspec.json.encode(job.params)), "-index" if backward else "index"
    count = max(1, min(count, _PAGE_BYTES // shared))
    wanted = _rows(job, _span(job, start, backward, among), states).order_by(order).values("id")[:count]
    size = Coalesce(Length(Cast("result", TextField())), 0) + Length(Cast("own_params", TextField())) + shared
    so_far = Task.objects.filter(id__in=wanted).annotate(
        number=Window(RowNumber(), order_by=order, frame=RowRange(end=0)),
        total=Window(Sum(size), order_by=order, frame=RowRange(end=0)),
    )
    # With no ordering of its own, so that the database stops measuring at the first row that is too many.
    too_many = so_far.filter(total__gt=_PAGE_BYTES).values_list("number", flat=True)[:1]
    return next((max(1, number - 1) for number in too_many), count)


def first_unfinished(job: Job, start: int) -> int:
    """The index of the first task from `start` on that may still change, or else the job's size."""
    if job.is_over:
        return job.size
    # While the job is stopping, a task that was cancelled may yet succeed.
    unfinished = job.tasks.filter(state__in=(*UNFINISHED, State.CANCELLED), index__gte=start)
    first: int | None = unfinished.aggregate(first=Min("index"))["first"]
    return job.made if first is None else min(first, job.made)


def _span(job: Job, start: int, backward: bool, among: range | None) -> range:
    low, high = (0, job.size) if among is None else (among.start, min(among.stop, job.size))
    return range(low, min(start, high)) if backward else range(max(low, start), high)


def _rows(job: Job, span: range, states: Collection[str]) -> QuerySet[Task]:
    rows = job.tasks.filter(index__gte=span.start, index__lt=min(span.stop, job.made))
    stored_as = set(states)
    if _is_being_cancelled(job):
        stored_as = stored_as | set(UNFINISHED) if State.CANCELLED in states else stored_as - set(UNFINISHED)
    return rows.filter(state__in=stored_as) if states else rows


def _is_being_cancelled(job: Job) -> bool:
    """Some of its rows do not say so yet."""
    return job.is_finished and job.has_deferred_work
