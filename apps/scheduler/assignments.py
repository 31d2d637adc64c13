"""An attempt, as its worker is told of it."""

from collections.abc import Sequence

import msgspec

from apps.catalog.models import Definition
from apps.jobs.models import Attempt
from controlplane.core.command import render
from controlplane.core.parameters import as_text
from controlplane.wire.messages import Assignment, Terms


def assignments_for(attempts: Sequence[Attempt]) -> list[Assignment]:
    """Each attempt must have its task loaded, and that its job."""
    ids = [a.task.job.driver_definition_id if a.task.is_driver else a.task.job.definition_id for a in attempts]
    definitions = Definition.objects.in_bulk(set(ids))
    return [_assignment(attempt, definitions[definition]) for attempt, definition in zip(attempts, ids, strict=True)]


def _assignment(attempt: Attempt, definition: Definition) -> Assignment:
    job, params, spec = attempt.task.job, attempt.task.params, definition.spec
    built_in = {"index": attempt.task_index, "size": job.size, "attempt": attempt.number, "job_id": job.pk}
    env = {
        "MULLIGAN_JOB_ID": str(job.pk),
        "MULLIGAN_TASK_INDEX": str(attempt.task_index),
        "MULLIGAN_ATTEMPT": str(attempt.number),
        "MULLIGAN_WORKER": attempt.worker,
        "MULLIGAN_QUEUE": attempt.queue,
        "MULLIGAN_SIZE": str(built_in["size"]),
    } | {f"MULLIGAN_PARAM_{name.upper()}": as_text(value) for name, value in params.items()}
    return Assignment(
        number=attempt.assignment,
        argv=render(spec["command"], built_in | params),
        terms=msgspec.convert(attempt.terms, Terms),
        env=spec["env"] | env,
        pass_env=spec["pass_env"],
        cwd=spec["cwd"],
        gpus=attempt.gpus,
        memory=attempt.memory,
        ready=spec["ready"],
    )
