"""Deleting old runs. Their jobs follow by their own retention."""

from datetime import datetime, timedelta

from apps.workflows.models import Run

_STEPS_AT_ONCE = 5000
_RUNS_AT_ONCE = 500
_LEAST_TIME_TO_RETRY = timedelta(days=7)


def prune(now: datetime, retention: float) -> None:
    before = now - timedelta(seconds=retention)
    unsuccessful = (Run.State.FAILED, Run.State.CANCELLED)
    for old in (
        Run.objects.filter(state=Run.State.SUCCEEDED, ended_at__lt=before),
        Run.objects.filter(state__in=unsuccessful, ended_at__lt=min(before, now - _LEAST_TIME_TO_RETRY)),
    ):
        doomed, steps = [], 0
        for run in old.select_for_update(skip_locked=True).only("counts")[:_RUNS_AT_ONCE]:
            if (steps := steps + run.size) > _STEPS_AT_ONCE:
                break
            doomed.append(run.pk)
        Run.objects.filter(id__in=doomed).only("id").delete()
