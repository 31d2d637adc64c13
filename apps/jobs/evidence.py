"""Ended attempts, in the form that a retry decision takes."""

from collections.abc import Iterable
from functools import cached_property

import msgspec

from apps.jobs import logs
from apps.jobs.models import DRIVER, Attempt, Job, Kind
from apps.workers.models import Worker
from controlplane.core import rules
from controlplane.core.fleet import Offer
from controlplane.core.keys import RULES
from controlplane.core.needs import needs_of
from controlplane.core.outcomes import Outcome
from controlplane.core.policy import Policy
from controlplane.core.rules import Failure, Rule


def reads_output(policy: Policy) -> bool:
    return any("output" in rule for rule in policy[RULES])


class Evidence:
    """Logs and workers are read only for a policy whose rules ask for them."""

    def __init__(self, cases: Iterable[tuple[Attempt, Policy]]) -> None:
        self._tails = logs.tails([attempt for attempt, policy in cases if reads_output(policy)], rules.OUTPUT_SEARCHED)

    def failure(self, attempt: Attempt, job: Job, policy: Policy) -> Failure:
        ran_for = (
            (attempt.ended_at - attempt.started_at).total_seconds() if attempt.ended_at and attempt.started_at else 0
        )
        failure = Failure(
            Outcome(attempt.outcome),
            attempt.queue,
            attempt.exit_code,
            attempt.signal,
            self._tails.get(attempt.pk, ()),
            ran_for,
            attempt.memory,
            is_service=job.kind == Kind.SERVICE and attempt.task_index != DRIVER,
        )
        growing = attempt.memory and any("memory_factor" in rule for rule in policy[RULES])
        if growing and (rule := rules.first_match(policy[RULES], failure)):
            return msgspec.structs.replace(failure, largest_memory=self._largest_memory(attempt, job, policy, rule))
        return failure

    def _largest_memory(self, attempt: Attempt, job: Job, policy: Policy, rule: Rule) -> int:
        """Among the workers that could run it where its rule or its next re-put would send it."""
        queues = (policy["retry.reput_queues"] if rule["action"] == "reput" else []) or [attempt.queue]
        queue = rule.get("queue") or queues[min(attempt.spent.get("reput", 0), len(queues) - 1)]
        requires = (job.driver or {})["requires"] if attempt.task_index == DRIVER else job.requires
        needs = needs_of(requires, ())
        return max((offer.memory for offer in self._offers if offer.serves(queue) and offer.fits(needs)), default=0)

    @cached_property
    def _offers(self) -> list[Offer]:
        online = Worker.objects.filter(presence=Worker.Presence.ONLINE)
        return [msgspec.convert(offer, Offer) for offer in online.values_list("offer", flat=True)]
