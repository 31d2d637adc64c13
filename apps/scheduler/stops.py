"""Stops running attempts: those that are cancelled or no longer needed, and those past a drain's deadline."""

from collections.abc import Sequence

from apps.jobs.models import Attempt
from apps.jobs.transitions.control import stop_attempts
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.scheduler import groups
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.workers.models import Worker


class StopNotifier:
    """Tells a worker at once when one of its attempts must stop. Each heartbeat's answer then repeats it."""

    def __init__(self) -> None:
        self._notified: set[int] = set()

    def notify(self, current: SchedulerPass) -> None:
        if not (current.pending.stops or current.concerns_workers):
            return
        live = Attempt.objects.filter(ended_at=None).only("job", "worker", "incarnation", "assignment", "generation")
        stopping = list(live.exclude(stop=""))
        new = [attempt for attempt in stopping if attempt.pk not in self._notified]
        for attempt in new:
            if attempt.assignment not in (
                stops := current.publisher.orders_for(attempt.worker, attempt.incarnation).stops
            ):
                stops.append(attempt.assignment)
        self._notified = {attempt.pk for attempt in stopping}
        groups.send_status(current, [*new, *live.filter(job__in=current.concerns_workers, generation__isnull=False)])


def enforce_drain_deadlines(current: SchedulerPass) -> None:
    if not current.pending.drain_deadlines:
        return
    overdue = Worker.objects.filter(drain_deadline__lte=current.now).values("name")
    running = Attempt.objects.filter(ended_at=None, stop="", worker__in=overdue).values_list("id", "job")

    def write(changes: UnitOfWork, batch: Sequence[tuple[int, int]]) -> None:
        stop_attempts(changes, [attempt_id for attempt_id, _ in batch])

    current.change_jobs(list(running), lambda row: row[1], write)
