"""Whether attempts hang, so that a timeout would save their time and stop no success."""

from collections.abc import Iterator

from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import MINUTE, format_count, format_duration, format_hours
from controlplane.core.policy.resolution import Policy
from controlplane.core.suggestions.advice import Advice, Kind, fact, percent, round_up
from controlplane.core.suggestions.estimates import most_after_none
from controlplane.core.suggestions.history import History, Run

MOST_STOPPED = 0.03  # the highest share of successes past the timeout that the evidence may leave open
HEADROOM = 2  # over the slowest success
LEAST_OCCASIONS = 3
LEAST_SHARE_OF_TIME = 0.05
_HUNG = 2  # times the timeout
_SHORTEST = MINUTE
_RECENT = 20


def advise(history: History, policy: Policy, workloads: int) -> Iterator[Advice]:
    took = sorted(run.took for run in history.successes)
    if history.has_services or (risk := most_after_none(len(took), workloads)) > MOST_STOPPED:
        return
    most = took[len(took) * 99 // 100]
    timeout, present = round_up(max(HEADROOM * took[-1], _SHORTEST)), policy["attempt.timeout"]
    if any(limit and limit <= _HUNG * timeout for limit in (present, policy["limits.deadline"])):
        return
    # A lost attempt's time is its worker's silence. One that still runs, or that was computing, may only be slow.
    long = [run for run in history.runs if run.took > timeout and run.outcome != Outcome.LOST]
    hung = [run for run in long if run.outcome and not run.is_busy and run.took >= _HUNG * timeout]
    doubtful = [run for run in long if not run.outcome or run.is_busy]
    occasions, saved = history.count_occasions(run.started for run in hung), sum(run.took - timeout for run in hung)
    share = saved / (sum(run.took for run in history.runs) or 1)
    if occasions < LEAST_OCCASIONS or share < LEAST_SHARE_OF_TIME or len(doubtful) > len(hung):
        return
    if _has_slowed(history, timeout):
        return
    slowest, limit = max(history.successes, key=lambda run: run.took), format_duration(timeout)
    shortest, longest = (format_duration(pick(run.took for run in hung)) for pick in (min, max))
    evidence = [
        fact(f"The slowest of {len(took):,} successes took {format_duration(slowest.took)}.", [slowest.job]),
        fact(
            f"{len(hung):,} attempts ran for {shortest if shortest == longest else f'{shortest} to {longest}'} and did "
            f"not succeed, on {occasions:,} separate occasions. The timeout would have saved {format_hours(saved)}, "
            f"which is {percent(share)} of the run time.",
            (run.job for run in hung),
        ),
    ]
    if doubtful:
        text = f"Not counted: {format_count(len(doubtful), 'attempt')} past {limit}, still running or busy on a cpu."
        evidence.append(fact(text, (run.job for run in doubtful)))
    yield Advice(
        Kind.SET_TIMEOUT,
        "Stop attempts that hang",
        f"99% of successes end within {format_duration(most)}, and {len(hung):,} attempts hung for {shortest} or "
        f"more: {'lower' if present else 'set'} attempt.timeout to {limit}.",
        tuple(evidence),
        f"Up to {percent(risk)} of successes may be slower than any that was seen, such as a monthly run. An attempt "
        f"that was stopped might have succeeded in the end. Check that no job of this app needs more than {limit}.",
        {
            "successes": len(took),
            "slowest_success_seconds": slowest.took,
            "hung": len(hung),
            "occasions": occasions,
            "wasted_seconds": saved,
            "slower_at_most": risk,
        },
        {"attempt.timeout": timeout},
    )


def _has_slowed(history: History, timeout: float) -> bool:
    """Whether long attempts are the rule of late, as after a change to the app or to its input."""
    old_enough: list[Run] = [run for run in history.runs if run.started + timeout < history.now]
    latest = sorted(old_enough, key=lambda run: run.started)[-_RECENT:]
    return sum(run.took > timeout for run in latest) > len(latest) / 4
