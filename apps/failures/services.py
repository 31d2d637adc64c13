"""Actions on a cause of failures."""

from apps.accounts.permissions import Actor
from apps.failures.models import Cause
from apps.failures.queries.selection import Selection
from apps.jobs.models import BulkAction
from apps.jobs.serializers.inputs import RetryInput
from apps.jobs.services import bulk_actions


def jobs_filter(cause: Cause, selection: Selection) -> dict[str, object]:
    """For the job list: the jobs that it ended, within the selection."""
    wanted: dict[str, object] = {"cause": cause.pk, "failed_in": selection.queue, "failed_on": selection.worker}
    wanted |= {"version": selection.version, "ended_since": selection.start.isoformat()}
    return {name: value for name, value in wanted.items() if value}


def retry(actor: Actor, cause: Cause, selection: Selection, data: object) -> BulkAction:
    wanted: dict[str, object] = {"action": "retry", "filter": jobs_filter(cause, selection)}
    return bulk_actions.start(actor, wanted | RetryInput.read(data))
