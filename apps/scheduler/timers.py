"""Duty: move on the tasks whose time has come, or whose dependencies have ended, and fire schedules."""

from datetime import datetime
from functools import partial
from itertools import accumulate
from operator import itemgetter

from apps.common.statements import fetch
from apps.jobs.models import Dependency
from apps.jobs.transitions import waits
from apps.scheduler.context import Pass
from apps.schedules import firing
from apps.schedules.models import Schedule

_BATCH = 500
_DUE = f"SELECT id, job_id FROM jobs_task WHERE wake_at <= %(now)s ORDER BY wake_at LIMIT {_BATCH}"
_SCHEDULES_TOGETHER = 20


def wake_tasks(current: Pass) -> datetime | None:
    """Returns when the next timer runs out."""
    if (first := current.agenda.next_timer) is None or first > current.now:
        return first
    due = fetch(_DUE, {"now": current.now})
    current.change(due, itemgetter(1), lambda changes, batch: waits.wake(changes, [task for task, _ in batch]))
    return current.agenda.next_timer


def heed_dependencies(current: Pass) -> None:
    if not current.agenda.dependencies:
        return
    rows = dict(Dependency.objects.filter(unheeded=True).order_by("id").values_list("job", "job__made")[:_BATCH])
    before = accumulate(rows.values(), initial=0)
    jobs = [job for job, tasks in zip(rows, before, strict=False) if tasks < _BATCH]
    current.change(sorted(jobs), int, lambda changes, _: waits.heed_dependencies(changes))
    current.unfinished |= bool(jobs)  # a job that has just failed may have dependants of its own


def fire_schedules(current: Pass) -> None:
    if not current.agenda.schedules:
        return
    due = Schedule.objects.filter(next_at__lte=current.now)
    names = list(due.order_by("next_at").values_list("name", flat=True)[:_SCHEDULES_TOGETHER])
    for name in names:
        if not current.write(partial(firing.fire, name, current.now)):
            stopped = {"next_at": None, "enabled": False, "is_failing": True}
            note = "It was turned off after an error; see the scheduler's log."
            current.write(partial(due.filter(name=name).update, **stopped, last_note=note))
    current.unfinished |= len(names) == _SCHEDULES_TOGETHER
