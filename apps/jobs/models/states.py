"""The state machine: every move that a job, a task or an attempt may make, besides staying in its state.

`Job.move`, `Task.move`, `TaskQuerySet.move`, `Attempt.start` and `Attempt.end` hold each change to this table, and a
test holds the diagram in docs/jobs.md to it.
"""

from apps.jobs.models.enums import FINISHED, AttemptState, State

PENDING, RUNNING, BACKOFF, SUCCEEDED, FAILED, CANCELLED = State

MOVES: dict[str, dict[str, set[State] | set[AttemptState]]] = {
    "job": {
        # An unfinished job's state sums up its tasks', and a limit, a rule or a user may end it at any time.
        PENDING: {RUNNING, BACKOFF, *FINISHED},
        RUNNING: {PENDING, BACKOFF, *FINISHED},
        BACKOFF: {PENDING, RUNNING, *FINISHED},
        # A retry by hand. An array may have succeeded with some failed tasks.
        SUCCEEDED: {PENDING},
        FAILED: {PENDING},
        CANCELLED: {PENDING},
    },
    "task": {
        PENDING: {RUNNING, BACKOFF, *FINISHED},  # a policy edit decides a due retry again
        RUNNING: {PENDING, BACKOFF, *FINISHED},
        BACKOFF: {PENDING, RUNNING, *FINISHED},  # a group's members start with its first
        SUCCEEDED: {PENDING, BACKOFF},  # its group starts again
        FAILED: {PENDING},
        CANCELLED: {PENDING, SUCCEEDED},  # it had succeeded before the stop reached it
    },
    "attempt": {
        AttemptState.ASSIGNED: {AttemptState.STARTED, AttemptState.ENDED},
        AttemptState.STARTED: {AttemptState.ENDED},
        AttemptState.ENDED: set[AttemptState](),
    },
}


class IllegalMove(Exception):
    """A bug in Mulligan. What a user may not do is refused earlier, as a `Conflict`."""


def check_move(subject: str, before: str, after: str) -> None:
    targets = MOVES[subject][before]
    if not (after in targets or (after == before and targets)):
        raise IllegalMove(f"A {subject} cannot go from {before} to {after}.")


def sources(subject: str, after: str) -> list[str]:
    """The states from which this one may be reached."""
    return [before for before, targets in MOVES[subject].items() if after == before or after in targets]
