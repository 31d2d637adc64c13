"""Tells a Celery message that arrives again from a deliberate second use of its id."""

from collections import defaultdict
from collections.abc import Sequence

from apps.jobs.sql.messages import KnownMessage, with_ids
from controlplane.wire.projects import Delivery

_NOT_STORED_YET = 2**63  # above every job's id


class SeenMessages:
    """The earlier messages that bear on some deliveries, read with at most two queries."""

    def __init__(self, deliveries: Sequence[Delivery]) -> None:
        self._by_id: dict[tuple[str, str], list[KnownMessage]] = defaultdict(list)
        self._added = 0
        ids = {delivery.id for delivery in deliveries}
        known = with_ids(ids)
        repeated = {message.celery_id for message in known}
        parents = {each.parent_id for each in deliveries if each.id in repeated and each.parent_id} - ids
        for message in known + with_ids(parents):
            self._by_id[message.broker, message.celery_id].append(message)

    def add(self, broker: str, delivery: Delivery, tag: str, is_unfinished: bool) -> None:
        """For one that is about to become a job."""
        self._added += 1
        message = KnownMessage(_NOT_STORED_YET + self._added, delivery.id, delivery.digest, tag, broker, is_unfinished)
        self._by_id[broker, delivery.id].append(message)

    def is_duplicate(self, broker: str, delivery: Delivery, tag: str) -> bool:
        same = [each for each in self._by_id.get((broker, delivery.id), ()) if each.digest == delivery.digest]
        # A job that was handed back has left its work to the new message.
        if not (earlier := [each for each in same if not each.is_handed_back or each.tag == tag]):
            return False
        if delivery.is_redelivered and not delivery.tag:
            return True
        if any(each.is_unfinished or each.tag == tag for each in earlier):
            return True
        # A parent that has run again publishes its children again. After `replace`, both have the same id.
        parents = self._by_id.get((broker, delivery.parent_id), ()) if delivery.parent_id else ()
        latest = max((each.job for each in parents if each.digest != delivery.digest), default=None)
        return latest is not None and latest < earlier[-1].job
