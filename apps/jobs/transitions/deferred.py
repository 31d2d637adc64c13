"""What a change has left for later, because it touched too many rows for one transaction.

The job's own state and counts are right from the start. What follows in batches is: cancelling the tasks of a job
that has ended, telling its dependants, making a service's replicas, and releasing tasks that were held back.
"""

from apps.jobs.transitions import task_creation, waits
from apps.jobs.transitions.unit_of_work import UnitOfWork


def run_batch(changes: UnitOfWork) -> None:
    """Do the next batch of the locked jobs' deferred work. A job that has more is marked again."""
    jobs = [job for job in changes.jobs.values() if job.has_deferred_work]
    for job in jobs:
        if job.is_finished:
            job.has_deferred_work = False
            changes.continue_end(job)
    for job in [job for job in jobs if not job.is_finished][:1]:
        job.has_deferred_work = False
        if job.behaviour.is_scalable:
            task_creation.make_replicas(job)
        waits.release(changes, job, list(job.dependencies.all()))
