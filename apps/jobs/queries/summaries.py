"""What the roll-ups need to know of an attempt, in a form that can be sent to another process."""

from datetime import datetime
from typing import Self

from msgspec import Struct

from apps.jobs.models import Attempt
from controlplane.core.failures.counting import FAILED_ATTEMPTS, CountsAs
from controlplane.core.failures.retry import FINAL


class _Summary(Struct, array_like=True, gc=False):
    identity: tuple[int, int, int]  # it stays the same when an attempt is handed back and assigned again
    queue: str
    job_queue: str  # differs after a re-put
    app: str
    is_ahead: bool


def _basics(attempt: Attempt) -> tuple[tuple[int, int, int], str, str, str, bool]:
    identity = attempt.task_id, attempt.round, attempt.number
    return identity, attempt.queue, attempt.task.job.queue, attempt.app, attempt.is_ahead


class Assigned(_Summary):
    due_at: datetime | None
    at: datetime

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        return cls(*_basics(attempt), attempt.due_at, attempt.assigned_at)


class Ended(_Summary):
    worker: str
    version: int
    retry: int | None
    in_place: bool
    started_at: datetime | None
    ended_at: datetime
    cpu_seconds: float
    outcome: str
    counts_as: CountsAs | None
    rerun: tuple[str, float] | None  # the action and the delay that were decided
    owner: int | None
    schedule: str
    is_replica: bool

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        """It must have its task and that task's job loaded, as `finish` leaves it."""
        assert attempt.ended_at
        job, decision = attempt.task.job, attempt.decision
        is_rerun = decision and decision["action"] not in FINAL and not attempt.is_poll
        return cls(
            *_basics(attempt),
            worker=attempt.worker,
            version=attempt.version or 0,
            retry=attempt.retry,
            in_place=attempt.in_place,
            started_at=attempt.started_at,
            ended_at=attempt.ended_at,
            cpu_seconds=attempt.cpu_seconds or 0,
            outcome=attempt.outcome,
            counts_as=attempt.counts_as,
            rerun=(decision["action"], decision["delay"]) if is_rerun else None,
            owner=job.owner_id,
            schedule=job.schedule,
            is_replica=job.behaviour.runs_until_stopped,
        )

    @property
    def counts_as_failure(self) -> bool:
        return self.counts_as in FAILED_ATTEMPTS
