"""Whether some of the history was made up by `mulligan up --demo`."""

from datetime import datetime

from apps.accounts.permissions import Access
from apps.trends.models import DemoHistory
from controlplane.core.parsing import names

DEMO_QUEUE = "demo"


def demo_until(access: Access) -> datetime | None:
    """None also for a reader who sees none of the demo's queues."""
    if access.queues is not None and not any(names.within(queue, DEMO_QUEUE) for queue in access.queues):
        return None
    return DemoHistory.objects.values_list("until", flat=True).first()
