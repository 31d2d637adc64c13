"""A retry by hand, with its options."""

from django.db import transaction

from apps.accounts.permissions import Actor
from apps.jobs.models import BulkAction, Job
from apps.jobs.serializers.inputs import JobRetryInput
from apps.jobs.services import bulk_actions, operations


@transaction.atomic
def retry(actor: Actor, job: Job, data: object) -> BulkAction | None:
    """Returns the action that revives its dependants, if that was asked for."""
    options = JobRetryInput.read(data)
    latest = options.get("latest", False)
    if latest and options.get("dependants"):
        bulk_actions.lock_with_large_dependants(actor, job)
    operations.retry(actor, job, latest)
    return bulk_actions.retry_dependants(actor, job, latest) if options.get("dependants") else None
