"""Which apps have run in which queues, and how much."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db.models import F, Sum

from apps.common.slots import Window
from apps.history.models import Activity
from apps.jobs.models import Attempt
from apps.jobs.models.kinds import BEHAVIOURS
from controlplane.core.suggestions.placement import Workload
from controlplane.core.suggestions.sampling import WINDOW

_LEAST_ATTEMPTS = 60  # no kind of advice can pass its tests with fewer


class Volume(NamedTuple):
    attempts: int = 0
    failures: int = 0


class Volumes:
    """Of the whole cluster, since a scope may reach jobs that its reader cannot see."""

    def __init__(self, now: datetime) -> None:
        self.window = Window(timedelta(seconds=WINDOW), now)
        rows = Activity.objects.filter(self.window.slots, of=Activity.Of.APP).values_list("job_queue", "name")
        sums = rows.annotate(Sum("succeeded"), failures=Sum(F("retried") + F("failed")))
        self._volumes = {Workload(queue, app): Volume(good + bad, bad) for queue, app, good, bad in sums}
        busy = (workload for workload, volume in self._volumes.items() if volume.attempts >= _LEAST_ATTEMPTS)
        # The most failures first, since they are examined in this order.
        self.busy = sorted(busy, key=lambda workload: (-self[workload].failures, workload))

    def __getitem__(self, workload: Workload) -> Volume:
        return self._volumes.get(workload, Volume())

    def indexed_with(self, workload: Workload) -> Volume:
        """The rows that an index passes to find a workload's: its app's or its queue's, whichever are fewer."""
        of_app = [volume for other, volume in self._volumes.items() if other.app == workload.app]
        of_queue = [volume for other, volume in self._volumes.items() if other.queue == workload.queue]
        return Volume(
            min(sum(volume.attempts for volume in own) for own in (of_app, of_queue)),
            min(sum(volume.failures for volume in own) for own in (of_app, of_queue)),
        )

    @cached_property
    def everyone(self) -> set[Workload]:
        return {*self._volumes, *(workload for workload, _ in self._running)}

    def has_services(self, workload: Workload) -> bool:
        """A replica may have run since long before the window."""
        return any(BEHAVIOURS[kind].runs_until_stopped for other, kind in self._running if other == workload)

    @cached_property
    def _running(self) -> list[tuple[Workload, str]]:
        live = Attempt.objects.filter(ended_at=None).values_list("job__queue", "job__app", "job__kind").distinct()
        return [(Workload(queue, app), kind) for queue, app, kind in live]
