"""Jobs are submitted while faults strike, two at a time. The seed fixes both lists, but not the timing."""

import itertools
import random
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from tests.chaos.celery_faults import CeleryVictim
from tests.chaos.celery_workload import CeleryTasks
from tests.chaos.faults import Victim
from tests.chaos.job_workload import Jobs
from tests.chaos.verdict import Verdict, processes_of

_STUCK_AFTER = 60
_POLICY = {"backoff.base": "20ms", "backoff.max": "1s", "retry.lost": 50, "quarantine.enabled": False}
_POLICY |= {"process.idle_timeout": "3s", "process.max_attempts": 40}
_OWN_FRAME = r'File "\S*/(apps|controlplane)/'  # Celery logs a traceback for each chord that fails


class Strike(NamedTuple):
    fault: Callable
    target: str
    began: float
    ended: float


def run_storm(
    seed, number, faults, jobs=0, tasks=0, sabotage=False, only=None, is_short=False, workflow_runs=None
) -> Verdict:
    """`tasks` are those of a Celery project, which has workers of its own."""
    dice = random.Random(number)
    loads = [Jobs(dice, jobs, is_short, workflow_runs)] if jobs else []
    loads += [CeleryTasks(dice, tasks)] if tasks else []
    kinds = {parts: own for load in loads for parts, own in load.faults.items()}
    deck = deal(dice, kinds, faults, bool(seed.postgres), only)
    workers = [name for load in loads for name in load.workers]
    with (CeleryVictim if tasks else Victim)(seed, workers, sabotage) as victim:
        victim.api.patch("policies/global/", {"values": _POLICY})
        try:
            with ExitStack() as stack:
                submitters = [stack.enter_context(load.submitting(victim)) for load in loads]
                strikes = strike_all(victim, deck, submitters)
            await_calm(lambda: sum(load.work_left(victim) for load in loads))
            verdict, *others = [load.judge(victim, strikes) for load in loads]
        finally:
            keep_logs(victim, _OWN_FRAME if tasks else "Traceback")
    for other in others:
        verdict.include("Celery", other)
    verdict.broken["processes left"] += processes_of(victim, "MULLIGAN_DATA_DIR") + processes_of(victim, "SHOP_FOLDER")
    return verdict.without_kept_promises()


def strike_all(victim, deck, submitters) -> list[Strike]:
    """While a fault lasts, each submitter is called with the slice of its work that goes with that fault."""
    locks = defaultdict(threading.Lock)

    def turn(position):
        submitting = [submissions.submit(submit, slice(position, None, len(deck))) for submit in submitters]
        fault, target, dice = deck[position]
        with locks[target]:
            began = time.monotonic()
            fault(victim, target, dice)
        time.sleep(0.5)
        strike = Strike(fault, target, began, time.monotonic())
        for each in submitting:
            each.result()
        return strike

    with ThreadPoolExecutor(2 * len(submitters)) as submissions, ThreadPoolExecutor(2) as strikers:
        return list(strikers.map(turn, range(len(deck))))


def deal(dice, by_parts, count, has_postgresql, only):
    """Every kind comes once before any comes again."""
    kinds = [(fault, parts) for parts, faults in by_parts.items() for fault in faults if fault in (only or faults)]
    kinds = [(fault, parts) for fault, parts in kinds if has_postgresql or parts != ("postgresql",)]
    rounds = itertools.chain.from_iterable(dice.sample(kinds, len(kinds)) for _ in itertools.count())
    return [
        (fault, dice.choice(parts), random.Random(dice.random())) for fault, parts in itertools.islice(rounds, count)
    ]


def await_calm(work_left):
    """Until none is left, or nothing has moved for a long time."""
    last, changed_at = None, time.monotonic()
    while last != 0 and time.monotonic() - changed_at < _STUCK_AFTER:
        time.sleep(0.5)
        if (left := work_left()) != last:
            last, changed_at = left, time.monotonic()


def keep_logs(victim, sought):
    """The folder is about to go."""
    for log in victim.folder.glob("*.log"):
        text = log.read_text()
        if found := [match.start() for match in re.finditer(sought, text)]:
            print(f"--- {log.stem}, with {len(found)} like this\n{text[max(0, found[0] - 300) : found[0] + 6000]}")
