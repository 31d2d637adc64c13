"""The parameters of an array's tasks, also of those that have no row yet."""

from collections.abc import Sequence
from typing import Any

from apps.jobs.models import ItemPage, Job, Task

_PAGE = 500


def pages(job: Job, start: int, items: Sequence[dict[str, Any]], call: str | None = None) -> list[ItemPage]:
    blocks = {start + offset: items[offset : offset + _PAGE] for offset in range(0, len(items), _PAGE)}
    return [
        ItemPage(job=job, start=first, end=first + len(block), items=block, call=call)
        for first, block in blocks.items()
    ]


def fill(job: Job, tasks: Sequence[Task]) -> None:
    """Give new tasks, in the order of their indexes, their own parameters."""
    if not job.has_items or not tasks:
        return
    # No page is longer than _PAGE, which bounds the search on both sides.
    near = ItemPage.objects.filter(job=job, end__gt=tasks[0].index, end__lte=tasks[-1].index + _PAGE)
    by_index = {
        index: item
        for page in near.filter(start__lte=tasks[-1].index)
        for index, item in enumerate(page.items, page.start)
    }
    for task in tasks:
        task.own_params = by_index.get(task.index, {})
