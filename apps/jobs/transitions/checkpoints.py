"""Saves and loads the checkpoints that programs keep for their later attempts."""

from apps.jobs.models import Attempt, Checkpoint, Job
from apps.jobs.transitions.unit_of_work import UnitOfWork


def _key(job: Job, attempt: Attempt) -> dict[str, int]:
    return {"job_id": job.pk, "task_index": 0 if job.behaviour.runs_together else attempt.task_index}


def save(changes: UnitOfWork, attempt: Attempt, serial: int, data: bytes) -> None:
    key = _key(changes.jobs[attempt.job_id], attempt)
    if not Checkpoint.objects.filter(**key, attempt_id=attempt.pk, serial__gte=serial).exists():
        fields = {"data": data, "attempt_id": attempt.pk, "serial": serial, "saved_at": changes.now}
        if not Checkpoint.objects.filter(**key).update(**fields):
            Checkpoint.objects.create(**key, **fields)


def load(changes: UnitOfWork, attempt: Attempt) -> bytes | None:
    data = (
        Checkpoint.objects.filter(**_key(changes.jobs[attempt.job_id], attempt)).values_list("data", flat=True).first()
    )
    return None if data is None else bytes(data)
