"""Judges suggested policies on simulated workloads: python -m bench.suggestions [--tuning] [--workloads N]"""

import argparse
import json
from collections import Counter
from statistics import fmean

from bench.suggestions.simulation import Workload
from bench.suggestions.trials import Judge, Trial
from bench.suggestions.workloads import CALL_FOR_ADVICE, CALL_FOR_NONE, MISLEADING

SIZES = (100, 300, 1000, 5000)  # tasks in the week of history
# The thresholds were chosen on the first seeds, and the docs give the results of the second.
TUNING_SEEDS = range(1, 13)
REPORTED_SEEDS = range(1001, 1021)
_NEXT_WEEK = 4000


def report(workload: Workload, seeds: range, workloads: int) -> dict[int, list[Trial]]:
    judge = Judge(workload, _NEXT_WEEK)
    trials = {size: [judge.trial(size, seed, workloads) for seed in seeds] for size in SIZES}
    now, best = judge.cost(), judge.best()
    print(f"{workload.name}\n  best change: {json.dumps(best)}, cost {judge.cost(best).total / now.total - 1:+.0%}")
    for size, own in trials.items():
        run_time, failed, total = map(fmean, zip(*(trial.cost for trial in own), strict=True))
        print(
            f"  {_counts(size, own)}; followed: run time {run_time / now.run_time - 1:+.1%}, failed tasks "
            f"{now.failed:.1%} to {failed:.1%}, cost {total / now.total - 1:+.1%}"
        )
    return trials


def _counts(size: int, trials: list[Trial]) -> str:
    verdicts = Counter(trial.verdict for trial in trials)
    counts = ", ".join(f"{verdicts[verdict]:3} {verdict}" for verdict in ("right", "missed", "wrong"))
    return f"{size:5} tasks: {counts} (plain counts: {sum(trial.is_naive_wrong for trial in trials):3} wrong)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the seeds that are meant for changing thresholds")
    parser.add_argument("--workloads", type=int, default=10, help="how many the cluster is taken to have")
    given = parser.parse_args()
    seeds = TUNING_SEEDS if given.tuning else REPORTED_SEEDS
    groups = {"Advice is called for": CALL_FOR_ADVICE, "None is": CALL_FOR_NONE, "Made to mislead": MISLEADING}
    results = {title: [report(each, seeds, given.workloads) for each in listed] for title, listed in groups.items()}
    for title, reports in results.items():
        print(f"\n{title}")
        for size in SIZES:
            print(f"  {_counts(size, [trial for trials in reports for trial in trials[size]])}")


if __name__ == "__main__":
    main()
