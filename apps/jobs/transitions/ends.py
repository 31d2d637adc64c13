"""An attempt's end, and what is recorded of it in any kind of job."""

from dataclasses import dataclass
from typing import Any

from apps.jobs.models import Attempt, Task
from apps.jobs.transitions.unit_of_work import UnitOfWork
from controlplane.core.failures.retry import FINAL, Action, Decision
from controlplane.core.outcomes import Outcome
from controlplane.wire.messages import RESULT_IGNORED, Progress
from controlplane.wire.projects import TaskEnd

_REMEMBERED_FAILURES = 64
_RECORDED = ("action", "delay", "ceiling", "queue", "reason", "rule", "policy")


@dataclass(frozen=True, slots=True)
class AttemptEnd:
    """An attempt whose end is filled in but not yet written."""

    attempt: Attempt
    result: Any = None
    progress: Progress = Progress()  # noqa: RUF009 (frozen)
    task_end: TaskEnd | None = None

    @property
    def result_error(self) -> str:
        return self.attempt.detail.partition(RESULT_IGNORED)[2]


def remember_failure(task: Task, attempt: Attempt) -> None:
    if attempt.outcome != Outcome.STOPPED and not attempt.is_poll:
        others = [place for place in task.failed_on if place[0] != attempt.worker]
        task.failed_on = [*others, [attempt.worker, attempt.host]][-_REMEMBERED_FAILURES:]


def as_recorded(decision: Decision) -> dict[str, Any]:
    return {field: getattr(decision, field) for field in _RECORDED} | matched_line(decision)


def record_decision(changes: UnitOfWork, attempt: Attempt, decision: Decision) -> None:
    changes.decided_before.setdefault(attempt.pk, attempt.decision)
    attempt.decision = as_recorded(decision)
    attempt.needs_cause = attempt.counts_as_failure and attempt.cause_id is None
    attempt.is_fatal = decision.action in (Action.FAIL, Action.FAIL_JOB)
    attempt.reput_to = decision.queue if decision.action not in FINAL and decision.queue != attempt.queue else ""
    changes.record(attempt)


def note_overruled(attempt: Attempt, decision: Decision) -> None:
    """Keep what the policy would have done, for previews. Call it after `record_decision`."""
    attempt.decision["overruled"] = {field: getattr(decision, field) for field in ("action", "queue", "delay")}
    attempt.needs_cause &= attempt.counts_as_failure


def matched_line(decision: Decision | None) -> dict[str, str]:
    """For a stored decision and a history entry, which have the field only if a rule matched the output."""
    return {"matched_line": decision.matched_line} if decision and decision.matched_line else {}
