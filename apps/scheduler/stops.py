"""Duty: tell workers of attempts that should stop. Each heartbeat's answer says so again, until they have."""

from collections.abc import Sequence

from apps.jobs.models import Attempt
from apps.jobs.transitions.control import stop_attempts
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.scheduler import groups
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.workers.models import Worker


class StopNotifier:
    def __init__(self) -> None:
        self._told: set[int] = set()

    def tell(self, current: SchedulerPass) -> None:
        if not (current.pending.stops or current.concerns_workers):
            return
        live = Attempt.objects.filter(ended_at=None).only("job", "worker", "incarnation", "assignment", "generation")
        stopping = list(live.exclude(stop=""))
        untold = [attempt for attempt in stopping if attempt.pk not in self._told]
        for attempt in untold:
            if attempt.assignment not in (stops := current.publisher.to(attempt.worker, attempt.incarnation).stops):
                stops.append(attempt.assignment)
        self._told = {attempt.pk for attempt in stopping}
        groups.tell(current, [*untold, *live.filter(job__in=current.concerns_workers, generation__isnull=False)])


def enforce_drain_deadlines(current: SchedulerPass) -> None:
    if not current.pending.drain_deadlines:
        return
    overdue = Worker.objects.filter(drain_deadline__lte=current.now).values("name")
    running = Attempt.objects.filter(ended_at=None, stop="", worker__in=overdue).values_list("id", "job")

    def write(changes: UnitOfWork, batch: Sequence[tuple[int, int]]) -> None:
        stop_attempts(changes, [attempt_id for attempt_id, _ in batch])

    current.change(list(running), lambda row: row[1], write)
