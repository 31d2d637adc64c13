"""Starts the jobs and runs of the schedules that have come due."""

from functools import partial

from apps.scheduler.incremental import IncrementalRunner, Steps
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.schedules.models import Schedule
from apps.schedules.services import notices
from apps.schedules.services.firing import Firing

TURNED_OFF = "It was turned off after an error; see the scheduler's log."
_BATCH = 1000


def fire_due(current: SchedulerPass, work: IncrementalRunner) -> None:
    if current.pending.schedules:
        due = Schedule.objects.filter(next_at__lte=current.now).order_by("next_at")
        for name in due.values_list("name", flat=True)[:_BATCH]:
            work.start(("schedule", name), _fire(name), partial(_fail, name))


def _fire(name: str) -> Steps:
    current = yield
    due = Schedule.objects.filter(name=name, next_at__lte=current.now).select_related("workflow")
    if (schedule := due.first()) is None:
        return
    firing = Firing(schedule, current.now)
    for _ in firing.prepare():
        current = yield
    while firing.times:
        if not current.write(partial(firing.fire_next, current.now, current.resolver)):
            _turn_off(current, name)
            return
        if firing.times:
            current = yield


def _fail(name: str, current: SchedulerPass, error: Exception) -> None:
    current.writer.record_error(None, error, current.now)
    _turn_off(current, name)


def _turn_off(current: SchedulerPass, name: str) -> None:
    """In two transactions, since the event is made from the definition, in which the fault may be."""
    stored = Schedule.objects.filter(name=name)
    current.write(partial(stored.update, next_at=None, enabled=False, is_failing=True, last_note=TURNED_OFF))
    for schedule in stored.defer("job"):
        current.write(partial(notices.report, schedule, current.now))
