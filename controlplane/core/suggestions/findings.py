"""All that one workload's history says."""

from msgspec import Struct
from msgspec.structs import replace

from controlplane.core.outcomes import Outcome
from controlplane.core.policy.resolution import Policy
from controlplane.core.policy.rules import Failure
from controlplane.core.suggestions import fail_at_once, local_retries, longer_waits, more_retries, timeouts
from controlplane.core.suggestions.advice import Advice
from controlplane.core.suggestions.history import History


class Findings(Struct, frozen=True):
    advice: tuple[Advice, ...]
    # What another workload's advice must not harm, if its scope reaches this one.
    longest_needed: float  # by an attempt that succeeded, or that still runs
    has_services: bool
    cured: tuple[Failure | None, ...]  # one of each cause, without its output; None if it was not read
    has_local_cures: bool


def examine(history: History, policy: Policy, workloads: int) -> Findings:
    """`workloads` is how many are examined, since each is one more chance of a false finding."""
    waits = list(longer_waits.advise(history, policy, workloads))
    advice = [
        *waits,
        # Where waiting helps, the rounds are not alike, and it may be the wait that makes a re-put succeed.
        *(() if waits else more_retries.advise(history, policy, workloads)),
        *(() if waits else local_retries.advise(history, policy, workloads)),
        *timeouts.advise(history, policy, workloads),
        *fail_at_once.advise(history, policy, workloads),
    ]
    cured = map(history.examples.get, history.cured_causes)
    return Findings(
        tuple(advice),
        max((run.took for run in history.runs if run.outcome in ("", Outcome.SUCCEEDED)), default=0),
        history.has_services,
        tuple(replace(example.failure, output=()) if example else None for example in cured),
        local_retries.has_cures(history),
    )
