"""Actions on a cause of failures."""

from apps.accounts.permissions import Actor
from apps.failures.models import Cause
from apps.failures.queries.selection import Selection
from apps.jobs.models import BulkAction
from apps.jobs.serializers.inputs import RetryInput
from apps.jobs.services import bulk_actions


def retry(actor: Actor, cause: Cause, selection: Selection, data: object) -> BulkAction:
    """The jobs that it ended, as far back as the selection goes."""
    wanted = {"cause": cause.pk, "ended_since": selection.start.isoformat()}
    wanted |= {name: value for name, value in (("queue", selection.queue), ("version", selection.version)) if value}
    return bulk_actions.start(actor, {"action": "retry", "filter": wanted} | RetryInput.read(data))
