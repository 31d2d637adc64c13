"""Duty: tell workers of attempts that should stop. Each heartbeat's answer says so again, until they have."""

from collections.abc import Sequence

from apps.jobs.models import Attempt
from apps.jobs.transitions.changes import Changes
from apps.jobs.transitions.control import stop_attempts
from apps.scheduler.context import Pass
from apps.workers.models import Worker


class Stops:
    def __init__(self) -> None:
        self._told: set[int] = set()

    def tell(self, current: Pass) -> None:
        stopping = Attempt.objects.filter(ended_at=None).exclude(stop="")
        rows = list(stopping.values_list("id", "worker", "incarnation", "assignment"))
        for attempt_id, worker, incarnation, number in rows:
            if attempt_id not in self._told and number not in current.mail.to(worker, incarnation).stops:
                current.mail.to(worker, incarnation).stops.append(number)
        self._told = {row[0] for row in rows}


def enforce_drain_deadlines(current: Pass) -> None:
    overdue = Worker.objects.filter(drain_deadline__lte=current.now).values("name")
    running = Attempt.objects.filter(ended_at=None, stop="", worker__in=overdue).values_list("id", "job")

    def write(changes: Changes, batch: Sequence[tuple[int, int]]) -> None:
        stop_attempts(changes, [attempt_id for attempt_id, _ in batch])

    current.change(list(running), lambda row: row[1], write)
