"""A job's tasks in the order of their indexes. Those that an array has not made yet are shown like the others."""

from collections.abc import Collection

from apps.jobs.models import UNFINISHED, Job, State, Task
from apps.jobs.queries import items


def window(job: Job, start: int, count: int, backward: bool = False, states: Collection[str] = ()) -> list[Task]:
    """Up to `count` tasks from the index `start` on or, with `backward`, just before it."""
    span = range(min(start, job.size)) if backward else range(max(0, start), job.size)
    rows = job.tasks.filter(index__gte=span.start, index__lt=min(span.stop, job.made))
    is_being_cancelled = job.is_finished and job.has_deferred_work  # some rows do not say so yet
    stored_as = set(states)
    if is_being_cancelled:
        stored_as = stored_as | set(UNFINISHED) if State.CANCELLED in states else stored_as - set(UNFINISHED)
    rows = rows.filter(state__in=stored_as) if states else rows
    made = list(rows.order_by("-index")[:count])[::-1] if backward else list(rows.order_by("index")[:count])
    for task in made:
        task.state = State.CANCELLED if is_being_cancelled and task.state in UNFINISHED else task.state

    state = State.CANCELLED if job.is_finished else State.PENDING
    indexes = range(max(span.start, job.made), span.stop) if not states or state in states else range(0)
    indexes = indexes[-count:] if backward else indexes[: count - len(made)]
    unmade = [Task(job=job, index=index, state=state, queue=job.queue) for index in indexes]
    items.fill(job, unmade)
    return [*made, *unmade][-count:]
