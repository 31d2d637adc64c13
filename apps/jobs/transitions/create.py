"""Inserts submitted jobs, with their first tasks, items, tags and dependencies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from apps.jobs.models import Dependency, Job, State, Tag, Task
from apps.jobs.queries import items
from apps.jobs.queries.stats import deadline_at
from apps.jobs.queries.warnings import submission_warnings
from apps.jobs.sql import bulk
from apps.jobs.transitions import waits
from apps.jobs.transitions.counts import counted_as
from apps.jobs.transitions.dependencies import note_result
from apps.jobs.transitions.task_creation import first_index, new_task
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.policies.queries import PolicyResolver
from controlplane.core.parsing.errors import FieldError, Invalid


@dataclass(frozen=True, slots=True)
class Draft:
    """A job that has been validated, and is not stored yet."""

    job: Job
    dependencies: list[Dependency]
    items: list[dict[str, Any]] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)  # once it is created
    origin: str = ""  # for its history, if no user has submitted it
    warning: str = ""  # likewise, if nobody else would hear of it
    input_warnings: list[str] = field(default_factory=list)  # for its submitter, once it is created

    @property
    def rows(self) -> int:
        """How many of its tasks have rows before any has started."""
        return min(1, self.job.size) if self.job.behaviour.makes_tasks_lazily else self.job.size


def create(drafts: Sequence[Draft], now: datetime, resolver: PolicyResolver) -> None:
    dependencies = [dependency for draft in drafts for dependency in draft.dependencies]
    # With the parents locked, none can end between the look at its state and the commit.
    with unit_of_work((dependency.parent_id for dependency in dependencies), now, resolver) as changes:
        whole = {job.pk for job in changes.jobs.values() if not job.is_being_pruned}
        if pruned := {dependency.parent_id for dependency in dependencies} - whole:
            raise Invalid(FieldError("depends_on", f"There is no job {min(pruned)}."))
        for draft in drafts:
            _prepare(draft, now, resolver)
        bulk.insert([draft.job for draft in drafts])
        tags, pages = [], []
        for draft in drafts:
            job = draft.job
            for dependency in draft.dependencies:
                dependency.job = job
                note_result(dependency, changes.jobs[dependency.parent_id])
            for index in range(first_index(job), job.made):
                draft.tasks.append(task := new_task(job, index))
                task.own_params = draft.items[index] if draft.items and not task.is_driver else {}
                waits.begin(changes, task, draft.dependencies)
            pages += items.pages(job, job.made, draft.items[job.made :])
            tags += [Tag(job=job, name=name) for name in job.tags]
            by = job.submitter
            changes.note(job, "submitted", draft.origin or f"Submitted to {job.queue} by {by}.", by=by)
            draft.input_warnings[:] = submission_warnings(job, resolver)
            for warning in filter(None, [*draft.input_warnings, draft.warning]):
                changes.note(job, "warning", warning)
        bulk.update([draft.job for draft in drafts if draft.job.allocating_since], ["allocating_since", "deadline_at"])
        bulk.update([draft.job for draft in drafts if draft.job.key_claim], ["key_claim"])
        changes.counts.update(counted_as(draft.job) for draft in drafts)
        changes.add([task for draft in drafts for task in draft.tasks], pages, tags, dependencies)


def _prepare(draft: Draft, now: datetime, resolver: PolicyResolver) -> None:
    job = draft.job
    job.version = job.definition.number
    job.key_claim = None  # a transaction that was rolled back may have set it
    job.created_at, job.made, job.has_items = now, draft.rows, bool(draft.items)
    if job.behaviour.is_scalable and job.made > waits.BEGUN_AT_ONCE:
        job.made, job.has_deferred_work = waits.BEGUN_AT_ONCE, True
    job.counts = {State.PENDING: job.size} if job.size else {}
    job.deadline_at = deadline_at(job, resolver.for_job(job))
    if job.driver:
        job.driver_state, job.awaits_driver = State.PENDING, True
