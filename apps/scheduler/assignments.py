"""An attempt, as its worker is told of it."""

from collections.abc import Sequence

import msgspec

from apps.catalog.models import Definition
from apps.jobs.models import Attempt
from controlplane.core.command import render
from controlplane.core.parameters import as_text
from controlplane.wire.messages import Assignment, Terms


def assignments_for(attempts: Sequence[Attempt]) -> list[Assignment]:
    """Each attempt must have its job loaded."""
    definitions = Definition.objects.in_bulk({attempt.job.definition_id for attempt in attempts})
    return [_assignment(attempt, definitions[attempt.job.definition_id]) for attempt in attempts]


def _assignment(attempt: Attempt, definition: Definition) -> Assignment:
    job, spec = attempt.job, definition.spec
    built_in = {"index": attempt.task_index, "size": 1, "attempt": attempt.number, "job_id": job.pk}
    env = {
        "MULLIGAN_JOB_ID": str(job.pk),
        "MULLIGAN_TASK_INDEX": str(attempt.task_index),
        "MULLIGAN_ATTEMPT": str(attempt.number),
        "MULLIGAN_WORKER": attempt.worker,
        "MULLIGAN_QUEUE": attempt.queue,
        "MULLIGAN_SIZE": str(built_in["size"]),
    } | {f"MULLIGAN_PARAM_{name.upper()}": as_text(value) for name, value in job.params.items()}
    return Assignment(
        number=attempt.assignment,
        argv=render(spec["command"], built_in | job.params),
        terms=msgspec.convert(attempt.terms, Terms),
        env=spec["env"] | env,
        pass_env=spec["pass_env"],
        cwd=spec["cwd"],
        gpus=attempt.gpus,
    )
