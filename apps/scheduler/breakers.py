"""Circuit breakers: stop starting a queue's tasks when most of its attempts fail, and resume by degrees."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from apps.jobs.models import Attempt
from apps.queues.models import Breaker, Queue
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.webhooks.transitions import Notice
from controlplane.core.failures.retry import STABLE_AFTER
from controlplane.core.outcomes import Outcome
from controlplane.core.policy.resolution import Policy
from controlplane.core.scheduling.breaker import OutcomeWindow, next_allowance

logger = logging.getLogger(__name__)


class BreakerMonitor:
    """Counts the attempts that ended in a pass by queue, and opens, widens or closes each queue's breaker.

    The counts are kept in memory; a new leader starts them again.
    """

    def __init__(self) -> None:
        self._windows: dict[str, OutcomeWindow] = defaultdict(OutcomeWindow)

    def update(self, current: SchedulerPass, upkeep: bool) -> None:
        by_queue: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in current.ended:
            is_verdict = attempt.has_failed or attempt.outcome == Outcome.SUCCEEDED
            if is_verdict and current.resolver.inherited(attempt.queue, "")["breaker.enabled"]:
                by_queue[attempt.queue].append(attempt)
        if not (upkeep or by_queue):
            return
        for row in Breaker.objects.all() if current.pending.breakers else ():
            _update_tripped(current, row, by_queue.pop(row.queue_id, []), upkeep)
        for queue, ended in by_queue.items():
            window, policy = self._windows[queue], current.resolver.inherited(queue, "")
            window.add(current.now.timestamp(), len(ended), sum(attempt.has_failed for attempt in ended))
            if (evidence := window.trips(current.now.timestamp(), policy)) and Queue.objects.filter(
                name=queue
            ).exists():
                until = current.now + timedelta(seconds=policy["breaker.cooldown"])
                row = Breaker(
                    queue_id=queue, evidence=evidence, tripped_at=current.now, opened_at=current.now, until=until
                )
                current.write(row.save, Notice("breaker.opened", {"queue": queue, "evidence": evidence}))
                del self._windows[queue]
                logger.warning("The breaker of queue %s is open: %s", queue, evidence)


def _update_tripped(current: SchedulerPass, row: Breaker, ended: Sequence[Attempt], upkeep: bool) -> None:
    policy = current.resolver.inherited(row.queue_id, "")
    trials = [attempt for attempt in ended if row.allowed and attempt.pk > row.trials_after]
    opened_at, allowed = row.opened_at, _allowed_attempts(current, row, len(trials), policy, upkeep)
    if any(attempt.has_failed for attempt in trials):
        opened_at, allowed = current.now, 0
    stored = Breaker.objects.filter(id=row.pk)
    if allowed is None or not policy["breaker.enabled"]:
        current.write(stored.delete)
        logger.info("The breaker of queue %s is closed.", row.queue_id)
    elif (allowed, until := opened_at + timedelta(seconds=policy["breaker.cooldown"])) != (row.allowed, row.until):
        current.write(partial(stored.update, allowed=allowed, opened_at=opened_at, until=until))


def _allowed_attempts(current: SchedulerPass, row: Breaker, successes: int, policy: Policy, upkeep: bool) -> int | None:
    """How many attempts the breaker lets run at once, or None if it should close."""
    if upkeep and row.allowed and not successes:
        live = Attempt.objects.filter(ended_at=None, queue=row.queue_id, id__gt=row.trials_after)
        if live.filter(assigned_at__lte=current.now - timedelta(seconds=STABLE_AFTER)).exists():
            return None  # a service never succeeds
        if row.allowed == 1 and not live.exists():
            return 0  # its probe was lost or stopped, which shows nothing
    return next_allowance(row.allowed, successes, policy)
