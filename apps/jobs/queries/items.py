"""The parameters of an array's tasks, also of those that have no row yet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from apps.jobs.models import ItemPage, Job, Task
from controlplane.core.commands.template import read_items
from controlplane.core.parsing.errors import Invalid

_PAGE = 500
_SLICE_BYTES = 64 * 1024


def read_in_slices(job: Job, given: Sequence[Any]) -> Iterator[list[dict[str, Any]]]:
    """Check items for the job a little at a time. Each error's field begins with the position of its item."""
    start = size = 0
    for end, item in enumerate(given, start=1):
        size += len(msgspec.json.encode(item))
        if size >= _SLICE_BYTES or end == len(given):
            try:
                yield read_items(job.definition.parsed, job.params, given[start:end])
            except Invalid as error:
                raise Invalid(*(replace(found, field=_moved(found.field, start)) for found in error.errors)) from None
            start, size = end, 0


def _moved(field: str, by: int) -> str:
    position, dot, rest = field.partition(".")
    return f"{int(position) + by}{dot}{rest}"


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
