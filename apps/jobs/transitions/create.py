"""New jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from apps.jobs.models import Dependency, Job, State, Tag, Task
from apps.jobs.transitions import waits
from apps.jobs.transitions.changes import changing
from apps.policies.book import PolicyBook
from controlplane.core.needs import needs_of

_BATCH = 1000


@dataclass(frozen=True, slots=True)
class Draft:
    job: Job
    dependencies: list[Dependency]


def create(drafts: Sequence[Draft], now: datetime, book: PolicyBook) -> None:
    dependencies = [dependency for draft in drafts for dependency in draft.dependencies]
    # With the parents locked, none can end between the look at its state and the commit.
    with changing((dependency.parent_id for dependency in dependencies), now, book) as changes:
        for draft in drafts:
            draft.job.created_at, draft.job.counts = now, {State.PENDING: 1}
        Job.objects.bulk_create([draft.job for draft in drafts], _BATCH)
        tasks, tags = [], []
        for draft in drafts:
            job = draft.job
            for dependency in draft.dependencies:
                dependency.job = job
                waits.note_result(dependency, changes.jobs[dependency.parent_id])
            needs = needs_of(job.requires, job.definition.spec["pass_env"])
            task = Task(job=job, queue=job.queue, priority=job.priority, needs=msgspec.to_builtins(needs))
            waits.begin(changes, task, draft.dependencies)
            tasks.append(task)
            tags += [Tag(job=job, name=name) for name in job.tags]
            changes.note(job, "submitted", f"Submitted to {job.queue} by {job.owner}.", by=str(job.owner))
            for warning in book.warnings(job):
                changes.note(job, "warning", warning)
        Task.objects.bulk_create(tasks, _BATCH)
        Tag.objects.bulk_create(tags, _BATCH)
        Dependency.objects.bulk_create(dependencies, _BATCH)
