"""What a job was submitted with, so that it can be submitted again."""

from contextlib import suppress
from typing import Any

from apps.jobs.models import ItemPage, Job, JobKind
from controlplane.core.commands.key_template import concurrency_for
from controlplane.core.parsing.errors import Invalid
from controlplane.core.scheduling.overrides import Overrides, overrides_in


def is_possible(job: Job) -> bool:
    """A Celery message's arguments are known only to its project. The app of `mulligan run` counts as archived."""
    return not (job.app.archived or job.message_size or job.is_being_pruned)


def submission_of(job: Job) -> dict[str, Any]:
    """Without its items, what its app filled in, and what it waited for."""
    given = overrides_in(job.definition.parsed, Overrides(job.params, job.requires), job.pinned or ())
    found = {name: getattr(job, name) for name in ("name", "queue", "priority", "tags", "policy")} | given._asdict()
    if has_own_key(job):
        found["concurrency"] = job.concurrency
    if job.driver and job.driver_definition:
        stored = Overrides(job.driver["params"], job.driver["requires"])
        own = overrides_in(job.driver_definition.parsed, stored, job.pinned or (), "driver.")
        found["driver"] = {"app": job.driver["app"]} | own._asdict()
    if job.kind == JobKind.ARRAY:
        first_added = _added_by_driver(job)
        found["array"] = {
            "size": job.size if first_added is None else first_added,
            "open": job.is_open or first_added is not None or not job.size,
            "max_running": job.max_running,
            "tolerated_failures": job.tolerated_failures,
        }
    elif job.kind != JobKind.SINGLE:
        found[job.kind] = {"replicas" if job.kind == JobKind.SERVICE else "size": job.size}
    return found


def has_own_key(job: Job) -> bool:
    """Whether its submission gave it a concurrency key, other than the one that its app would."""
    if job.message_size or not job.concurrency:
        return False
    with suppress(Invalid):
        return job.concurrency != concurrency_for(job.definition.parsed, job.params)
    return True


def _added_by_driver(job: Job) -> int | None:
    """The index of the first such task."""
    added = ItemPage.objects.filter(job=job, call__isnull=False).order_by("end")
    return added.values_list("start", flat=True).first()


def items_of(job: Job, count: int) -> list[dict[str, Any]]:
    """Of its first tasks. A task's row overrules its page, which a move to another version may have left as it was."""
    pages = ItemPage.objects.filter(job=job, start__lt=count).values_list("start", "items")
    by_index = {index: item for start, items in pages for index, item in enumerate(items, start)}
    by_index |= dict(job.tasks.without_driver().filter(index__lt=count).values_list("index", "own_params"))
    return [by_index.get(index, {}) for index in range(count)]
