"""Records that a job's message is in its Celery broker again."""

from apps.jobs.models import WAITING, Job, State
from apps.jobs.queries.stats import with_live_attempts
from apps.jobs.transitions.unit_of_work import UnitOfWork

HANDED_BACK = "handed_back"


def hand_back(changes: UnitOfWork, job: Job, round_: int, by: str) -> bool:
    """Returns False if the job has moved on since its message was given out."""
    if job.end_code == HANDED_BACK:
        return True
    if job.state in WAITING and job.round == round_ and not with_live_attempts([job.pk]):
        message = f"Handed back to the broker by {by}, for Celery's own workers."
        changes.end(job, State.CANCELLED, HANDED_BACK, message, by=by)
        job.is_unsettled = False
        return True
    changes.note(job, HANDED_BACK, f"{by} had just handed its message back, so Celery's workers may run it too.", by=by)
    return False
