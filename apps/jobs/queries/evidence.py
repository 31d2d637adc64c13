"""Ended attempts, in the form that a retry decision takes."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from apps.jobs.models import Attempt, Job
from apps.jobs.queries import logs
from apps.workers.models import Worker
from controlplane.core.outcomes import Outcome
from controlplane.core.policy import rules
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy
from controlplane.core.policy.rules import Failure, Rule
from controlplane.core.scheduling.fleet import Offer
from controlplane.core.scheduling.needs import needs_of

_SEARCH_TIME = 0.3
_SEARCHED_TOGETHER = 50


def reads_output(policy: Policy) -> bool:
    return any("output" in rule for rule in policy[RULES])


def searched_in_time(cases: Sequence[tuple[Attempt, Policy]]) -> int:
    """How many of these one pass can afford to decide. Their searches are remembered for the decisions."""
    deadline = time.monotonic() + _SEARCH_TIME
    for first in range(0, len(cases), _SEARCHED_TOGETHER):
        batch = cases[first : first + _SEARCHED_TOGETHER]
        evidence = Evidence(batch)
        for position, (attempt, policy) in enumerate(batch, start=first):
            if position and time.monotonic() > deadline:
                return position
            if reads_output(policy):
                rules.first_match(policy[RULES], evidence.ending(attempt))
    return len(cases)


class Evidence:
    """Builds the `Failure` that retry rules match. It reads logs and workers only if the rules need them."""

    def __init__(self, cases: Iterable[tuple[Attempt, Policy]]) -> None:
        self._tails = logs.tails([attempt for attempt, policy in cases if reads_output(policy)], rules.OUTPUT_SEARCHED)

    def ending(self, attempt: Attempt, job: Job | None = None) -> Failure:
        is_service = job is not None and job.behaviour.runs_until_stopped and not attempt.is_driver
        start, end = attempt.started_at, attempt.ended_at
        how = (Outcome(attempt.outcome), attempt.queue, attempt.exit_code, attempt.signal)
        ran_for = (end - start).total_seconds() if start and end else 0
        output = self._tails.get(attempt.pk, ())
        what = (is_service, attempt.is_probe, attempt.raised, attempt.is_poll)
        return Failure(*how, output, ran_for, attempt.memory, 0, *what)

    def failure(self, attempt: Attempt, job: Job, policy: Policy) -> Failure:
        failure = self.ending(attempt, job)
        growing = attempt.memory and any("memory_factor" in rule for rule in policy[RULES])
        if growing and (rule := rules.first_match(policy[RULES], failure)):
            return replace(failure, largest_memory=self._largest_memory(attempt, job, policy, rule))
        return failure

    def _largest_memory(self, attempt: Attempt, job: Job, policy: Policy, rule: Rule) -> int:
        """Among the workers that could run it where its rule or its next re-put would send it."""
        queues = (policy["retry.reput_queues"] if rule["action"] == "reput" else []) or [attempt.queue]
        queue = rule.get("queue") or queues[min(attempt.spent.get("reput", 0), len(queues) - 1)]
        requires = (job.driver or {})["requires"] if attempt.is_driver else job.requires
        own = job.needs(attempt.is_driver)
        needs = needs_of(requires, (), own.get("runs", ""), own.get("task", ""))
        return max((offer.memory for offer in self._offers if offer.serves(queue) and offer.fits(needs)), default=0)

    @cached_property
    def _offers(self) -> list[Offer]:
        online = Worker.objects.filter(presence=Worker.Presence.ONLINE)
        return [worker.parsed_offer for worker in online.only("offer")]
