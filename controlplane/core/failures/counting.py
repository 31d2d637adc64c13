"""What an ended attempt counts as. Every chart, rate, list of causes, export and metric asks here."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from controlplane.core.failures.retry import FINAL, Action
from controlplane.core.outcomes import FAILURES, Outcome


class CountsAs(StrEnum):
    SUCCEEDED = "succeeded"
    RETRIED = "retried"  # it failed, and a retry has followed or still waits
    FAILED = "failed"  # it failed, and no retry follows


FAILED_ATTEMPTS = frozenset({CountsAs.RETRIED, CountsAs.FAILED})


def counts_as(outcome: str, decision: Mapping[str, Any] | None, is_poll: bool = False) -> CountsAs | None:
    """None for an attempt that says nothing about its program, such as one that was stopped.

    `decision` is the stored one. An attempt that ended after its task did has none.
    """
    if outcome == Outcome.SUCCEEDED or (decision and decision["action"] == Action.SUCCEED):
        return CountsAs.SUCCEEDED
    if not decision or is_poll:
        return None
    if outcome in FAILURES:
        return CountsAs.RETRIED if is_run_again(decision) else CountsAs.FAILED
    # A loss is no failure while the task is rerun, but a task that fails for good must have one to explain it.
    gave_up = outcome == Outcome.LOST and decision["action"] in FINAL and "overruled" not in decision
    return CountsAs.FAILED if gave_up else None


def is_run_again(decision: Mapping[str, Any]) -> bool:
    """A retry is withdrawn if its task ends before it starts, as when the job is cancelled."""
    return decision["action"] not in FINAL and not decision.get("withdrawn")
