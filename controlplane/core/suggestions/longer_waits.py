"""Whether retries succeed more often after a longer wait.

Later retries wait longer, but they also meet harder tasks and other workers. So only retries of the same number and
place are compared. Among those, jitter has drawn the waits at random, which makes the comparison an experiment.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from controlplane.core.failures import backoff
from controlplane.core.failures.retry import Action
from controlplane.core.outcomes import FAILURES
from controlplane.core.parsing.units import format_duration
from controlplane.core.policy.resolution import Layer, Policy, most_runs
from controlplane.core.suggestions.advice import Advice, Fact, Kind, fact, percent, round_between, round_up
from controlplane.core.suggestions.estimates import grouped_error, z_for
from controlplane.core.suggestions.history import BY_BUDGET, FailingTask, History

LEAST_RETRIES = 20  # on each side
LEAST_OCCASIONS = 8  # with a success
LEAST_RATIO = 1.5
LEAST_GAIN = 0.05
MOST_EARLY_RATE = 0.5


class _Retry(NamedTuple):
    wait: float
    is_success: bool
    occasion: int
    job: int


class _Split(NamedTuple):
    """Like retries, divided at one length of wait."""

    gain: float  # in the rate of success, averaged over the groups
    error: float
    at: float
    early: list[_Retry]
    late: list[_Retry]


def advise(history: History, policy: Policy, workloads: int) -> Iterator[Advice]:
    # On a queue or an app, the key would also replace the waits that a Celery task's code asks for.
    if any(step.action == Action.RETRY_FREE and not step.used for task in history.tasks for step in task.steps):
        return
    groups = _like_retries(history, history.under(policy))
    waits = [retry.wait for group in groups for retry in group]
    if len({retry.occasion for group in groups for retry in group if retry.is_success}) < LEAST_OCCASIONS:
        return
    splits = [split for at in round_between(min(waits), max(waits)) if (split := _split(groups, at))]
    if not splits:
        return
    gain, error, at, early, late = max(splits, key=lambda split: split.gain / split.error)
    margin = z_for(workloads * len(splits)) * error
    early_rate, late_rate = _rate(early), _rate(late)
    is_large = gain >= LEAST_GAIN and late_rate >= LEAST_RATIO * early_rate and early_rate <= MOST_EARLY_RATE
    if gain <= margin or not is_large or not (base := _base_for(policy, median(retry.wait for retry in late))):
        return
    occasions, limit = len({retry.occasion for retry in (*early, *late)}), format_duration(at)
    longer = _with_base(policy, base)
    before, after = (format_duration(backoff.total_ceiling(each, most_runs(each) - 1)) for each in (policy, longer))
    least = f"{100 * (gain - margin):.1f}" if gain - margin < 0.01 else round(100 * (gain - margin))
    yield Advice(
        Kind.LONGER_BACKOFF,
        "Wait longer before a retry",
        f"Retries within {limit} succeed {percent(early_rate)} of the time, later ones {percent(late_rate)}: "
        f"raise backoff.base from {format_duration(policy['backoff.base'])} to {format_duration(base)}.",
        (
            fact(f"{_tally(early)} that waited up to {limit} succeeded.", (r.job for r in early if not r.is_success)),
            fact(f"{_tally(late)} that waited longer succeeded.", (r.job for r in late if r.is_success)),
            Fact(
                f"They come from {occasions:,} separate occasions. Only retries of the same number and place are "
                "compared, whose waits were drawn at random."
            ),
        ),
        f"The longer wait may add as little as {least} percentage points of success. No wait above "
        f"{format_duration(max(waits))} was seen, so the best base may be higher. A task that always fails would "
        f"wait for up to {after} in all, in place of {before}.",
        {
            "retries": len(early) + len(late),
            "occasions": occasions,
            "divided_at_seconds": at,
            "early_rate": early_rate,
            "late_rate": late_rate,
            "gain_at_least": gain - margin,
        },
        {"backoff.base": base},
    )


def _like_retries(history: History, tasks: Sequence[FailingTask]) -> list[list[_Retry]]:
    """By the wait that was decided. The one that was served also depends on the load, which may bear on success."""
    groups: defaultdict[tuple[int, str], list[_Retry]] = defaultdict(list)
    for task, occasion in zip(tasks, history.occasions(task.failed_at for task in tasks), strict=True):
        number = 0
        for step, retry in pairwise(task.steps):
            number += step.action in BY_BUDGET
            if step.action in BY_BUDGET and not step.has_own_wait and (retry.is_success or retry.outcome in FAILURES):
                groups[number, step.action].append(_Retry(step.delay, retry.is_success, occasion, task.job))
    return list(groups.values())


def _split(groups: Sequence[list[_Retry]], at: float) -> _Split | None:
    """The Mantel-Haenszel difference of rates, with an error that allows for occasions."""
    mixed = [(group, share) for group in groups if 0.1 <= (share := fmean([r.wait > at for r in group])) <= 0.9]
    early = [retry for group, _ in mixed for retry in group if retry.wait <= at]
    late = [retry for group, _ in mixed for retry in group if retry.wait > at]
    if min(len(early), len(late)) < LEAST_RETRIES:
        return None
    weight, terms = sum(len(group) * share * (1 - share) for group, share in mixed), []
    for group, share in mixed:
        rate = _rate(group)
        terms += [(r.occasion, ((r.wait > at) - share) * (r.is_success - rate) / weight) for r in group]
    error = grouped_error(terms)
    return _Split(sum(term for _, term in terms), error, at, early, late) if error else None


def _base_for(policy: Policy, wait: float) -> float | None:
    """The base with which the first retry waits about this long, unless the cap or the deadline stands in the way."""
    present = backoff.wait(policy, 1, 0.5)
    base = round_up(policy["backoff.base"] * max(2, wait / present))
    longer, deadline = _with_base(policy, base), policy["limits.deadline"]
    is_too_long = deadline and backoff.total_ceiling(longer, most_runs(longer) - 1) > deadline / 2
    return None if is_too_long or backoff.wait(longer, 1, 0.5) < 2 * present else base


def _with_base(policy: Policy, base: float) -> Policy:
    return policy.under(Layer("", {"backoff.base": base}))


def _rate(retries: Sequence[_Retry]) -> float:
    return sum(retry.is_success for retry in retries) / len(retries)


def _tally(retries: Sequence[_Retry]) -> str:
    return f"{sum(retry.is_success for retry in retries):,} of {len(retries):,} retries"
