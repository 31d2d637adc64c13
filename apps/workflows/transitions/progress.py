"""Carries the ends of jobs, and their retries, over to the steps that they belong to."""

from collections.abc import Sequence
from datetime import datetime

from apps.jobs.models import Job, RunNotice, State
from apps.workflows.transitions.run_changes import changing_runs

JOB_FIELDS = ("run", "name", "state", "is_stopping", "end_code", "end_message", "retried_at", "ended_at")


def heed(notices: Sequence[RunNotice], now: datetime) -> set[int]:
    """Returns the runs that someone else holds. Their notices stay, as do those for which there is no room."""
    runs = {notice.run for notice in notices}
    with changing_runs(runs, now, skip_locked=True) as changes:
        # A job that changes after this leaves another notice, so it need not be locked.
        jobs = list(
            Job.objects.filter(id__in=[each.job for each in notices if each.run in changes.runs]).only(*JOB_FIELDS)
        )
        steps = changes.steps({(job.run or 0, job.name) for job in jobs})
        put_off = set()
        for job in jobs:
            step = steps.get((job.run or 0, job.name))
            if step and step.job == job.pk and not job.is_stopping:
                if changes.may_end(step, job.state == State.SUCCEEDED):
                    changes.follow_job(step, job)
                else:
                    put_off.add(job.pk)
        locked = changes.others_hold(runs)
        heeded = [notice.pk for notice in notices if notice.run not in locked and notice.job not in put_off]
        RunNotice.objects.filter(id__in=heeded).delete()
    return locked
