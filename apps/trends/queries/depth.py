"""How many tasks wait and run at this moment."""

from typing import NamedTuple

from django.db.models import Count

from apps.jobs.queries.demand import waiting_tasks, with_a_slot


class Place(NamedTuple):
    queue: str
    job_queue: str  # differs after a re-put
    app: str


class Depth(NamedTuple):
    """As on the list of queues, a task waits in its job's queue and runs in its attempt's."""

    waiting: dict[Place, int]
    running: dict[Place, int]


def depth() -> Depth:
    waiting = {Place(queue, queue, app): count for (queue, app), count in waiting_tasks().items()}
    live = with_a_slot().values_list("queue", "job__queue", "app").annotate(Count("id"))
    return Depth(waiting, {Place(queue, job_queue, app): count for queue, job_queue, app, count in live})
