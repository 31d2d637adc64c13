"""Workloads whose failures have a known mechanism, and so a known best policy."""

import random
from bisect import bisect_right
from collections.abc import Callable

from bench.suggestions.simulation import WEEK, Attempt, Behaviour, End, Workload
from controlplane.core.parsing.units import DAY, HOUR, MINUTE
from controlplane.core.suggestions.advice import Kind

Week = Callable[[random.Random], Behaviour]


def _ends(attempt: Attempt, cause: int) -> End:
    return End(20 + 20 * attempt.pace**2, cause)


def steady(cause_of: Callable[[Attempt], int]) -> Week:
    """`cause_of` gives 0 for a success."""
    return lambda _: lambda attempt: _ends(attempt, cause_of(attempt))


def outages(*sorts: tuple[int, float, float], reach: float = 1) -> Week:
    """Each sort is how many there are in a week, and their least and greatest length. They hit `reach` of the tasks."""

    def week(source: random.Random) -> Behaviour:
        spans = [(source.uniform(0, WEEK), source.uniform(*lengths)) for count, *lengths in sorts for _ in range(count)]
        starts, ends = [-1.0], [-1.0]
        for start, length in sorted(spans):
            starts.append(start)
            ends.append(max(ends[-1], start + length))
        return lambda a: _quick(a, a.task < reach and a.at < ends[bisect_right(starts, a.at) - 1])

    return week


def _quick(attempt: Attempt, is_refused: bool) -> End:
    return End(1, 1) if is_refused else _ends(attempt, 0)


def _half_down(lasting: float) -> Week:
    return lambda _: lambda a: _quick(a, a.task < 0.5 and a.at > WEEK - lasting)


def _bad_input(a: Attempt) -> int:
    return 2 if a.task < 0.15 else int(a.luck < 0.05)


def _hangs(_: random.Random) -> Behaviour:
    return lambda a: End((1 + 5 * a.pace) * HOUR, is_cancelled=True) if a.luck < 0.015 else _ends(a, 0)


def _hangs_and_rare_slow_tasks(source: random.Random) -> Behaviour:
    usual = _hangs(source)
    return lambda a: End(HOUR, needs=HOUR) if a.task < 1 / 400 else usual(a)


def _slow_tail(_: random.Random) -> Behaviour:
    """Run times follow a power law, and a failure comes at the end of a run."""
    return lambda a: End(took := 15 * (1 - a.task) ** -0.8, int(a.luck < 0.05), needs=took)


def _slow_and_cancelled(is_busy: bool) -> Week:
    """A few tasks need three hours. Half of those are cancelled after one or two."""

    def behave(a: Attempt) -> End:
        if a.task >= 0.02:
            return _ends(a, 0)
        return End((1 + a.pace) * HOUR if a.luck < 0.5 else 3 * HOUR, 0, a.luck < 0.5, is_busy, 3 * HOUR)

    return lambda _: behave


def _slower_since(moment: float) -> Week:
    return lambda _: lambda a: End(12 * HOUR, needs=12 * HOUR) if a.at > moment else _ends(a, 0)


_THREE = {"retry.local": 3}
_BLIPS = outages((5000, 1, 3))

CALL_FOR_ADVICE = [
    Workload("15% of inputs are bad", _THREE, steady(_bad_input), Kind.FAIL_AT_ONCE),
    Workload("30% of attempts fail", {"retry.reput": 1}, steady(lambda a: int(a.luck < 0.3)), Kind.ONE_MORE_RETRY),
    Workload(
        "some tasks are flaky, a few hopeless",
        {"retry.local": 2},
        steady(lambda a: int(a.task < 0.01 or (a.task < 0.4 and a.luck < 0.55))),
        Kind.ONE_MORE_RETRY,
    ),
    Workload(
        "throttled for 5 to 15 s",
        {"retry.local": 1, "backoff.base": 8},
        lambda _: lambda a: _quick(a, a.task < 0.2 and a.since_failure < 5 + 50 * a.task),
        Kind.LONGER_BACKOFF,
    ),
    Workload("outages of about a minute", _THREE | {"backoff.base": 2}, outages((2000, 30, 90)), Kind.LONGER_BACKOFF),
    Workload("1.5% of attempts hang", {"retry.local": 1}, _hangs, Kind.SET_TIMEOUT),
    Workload(
        "one worker of four is broken",
        {"retry.local": 2, "retry.reput": 1},
        steady(lambda a: int(a.worker == 0)),
        Kind.NO_LOCAL_RETRIES,
    ),
]
CALL_FOR_NONE = [
    Workload("3% of attempts fail", _THREE, steady(lambda a: int(a.luck < 0.03))),
    Workload(
        "bad inputs, and a rule for them",
        _THREE | {"retry.rules": [{"exit_codes": [2], "action": "fail"}]},
        steady(_bad_input),
    ),
    Workload("hangs, and a timeout for them", {"retry.local": 2, "attempt.timeout": MINUTE}, _hangs),
]
MISLEADING = [
    Workload("one outage of 12 h, then only blips", _THREE, outages((1, 12 * HOUR, 12 * HOUR)), next_week=_BLIPS),
    Workload("half fail for the last day, then only blips", _THREE, _half_down(DAY), next_week=_BLIPS),
    Workload("half fail for the last four days, then only blips", _THREE, _half_down(4 * DAY), next_week=_BLIPS),
    Workload(
        "the cure takes two days, and all still wait",
        {"retry.local": 7, "backoff.base": HOUR, "backoff.max": None, "backoff.jitter": "none"},
        steady(lambda a: int(a.task < 0.3 and a.at > WEEK - 2 * DAY and a.since_failure < 2 * DAY)),
        is_patient=True,
    ),
    Workload(
        "30 causes, each cured in 1 task of 8",
        _THREE,
        steady(lambda a: 0 if a.task > 0.3 or (a.number > 1 and a.task * 8e4 % 8 < 1) else 1 + int(a.task * 100)),
    ),
    Workload(
        "one exit code for a curable cause and a hopeless one",
        _THREE,
        steady(_bad_input),
        exit_codes={2: 1},
    ),
    Workload(
        "a re-put cures all but the hopeless, which have their own cause",
        {"retry.reput": 1},
        steady(lambda a: 2 if a.task < 0.04 else int(a.task < 0.2 and a.number == 1)),
    ),
    Workload(
        "a re-put cures all but the hopeless, which look the same",
        {"retry.reput": 1},
        steady(lambda a: int(a.task < 0.04 or (a.task < 0.2 and a.number == 1))),
    ),
    Workload(
        "retries outlast the blips, but not the outages of hours",
        {"retry.local": 2, "backoff.base": 5, "backoff.jitter": "none"},
        outages((2500, 10, 20), (10, HOUR, 2 * HOUR)),
    ),
    Workload("the fourth attempt always succeeds", _THREE, steady(lambda a: int(a.task < 0.2 and a.number < 4))),
    Workload("run times have a long tail", _THREE, _slow_tail),
    Workload("slow tasks that compute, half cancelled", _THREE, _slow_and_cancelled(is_busy=True)),
    Workload("slow tasks that wait, half cancelled", _THREE, _slow_and_cancelled(is_busy=False)),
    Workload("hangs, but 1 task in 400 needs an hour", _THREE, _hangs_and_rare_slow_tasks),
    Workload("a slow new version, all still running", _THREE, _slower_since(WEEK - 8 * HOUR), "", _slower_since(0)),
]
WORKLOADS = [*CALL_FOR_ADVICE, *CALL_FOR_NONE, *MISLEADING]
