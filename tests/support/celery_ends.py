"""What a scripted Celery worker says about the ends of its tasks."""

from apps.jobs.models import TaskMessage
from controlplane.core.outcomes import CELERY_RETRY, Outcome, Raised
from controlplane.wire.messages import Judge
from controlplane.wire.projects import Settled, TaskEnd
from tests.support.projects import delivery, take

ERROR = Raised(["shop.Declined", "ValueError", "Exception"], "no funds", "Traceback: ...", "shop.py:3 in send")


def jobs_from(worker, count=1, envelope="original", **fields):
    """Delivers so many messages, and returns their jobs' ids."""
    take(worker, *(sent := [delivery(envelope=envelope, **fields) for _ in range(count)]))
    return sorted(TaskMessage.objects.filter(celery_id__in=[each.id for each in sent]).values_list("job", flat=True))


def envelope_of(worker, job=None):
    return worker.holds[worker.number(job)].function.envelope


def retry(worker, *classes, envelope="again", after=600, queue="", job=None):
    raised = Raised([*classes, CELERY_RETRY, "Exception"], "busy", action="celery_retry", after=after, queue=queue)
    worker.finish(job, Outcome.EXCEPTION, exception=raised, task_end=TaskEnd(retry=envelope, error="pickled retry"))


def fail(worker, job=None, is_settled=False):
    worker.finish(job, Outcome.EXCEPTION, exception=ERROR, task_end=TaskEnd(is_settled, error="pickled"))


def judge(worker, job=None):
    return worker.ask(Judge(worker.ticket(worker.number(job)), ERROR, "pickled")).is_final


def settlements(worker):
    """Those that it was sent since the last call."""
    found = [settlement for orders in worker.orders for settlement in orders.settlements]
    for orders in worker.orders:
        orders.settlements = []
    return found


def settle(worker, settlement, problem=""):
    return worker.ask(Settled(settlement.job, settlement.round, problem))
