"""Jobs are submitted while faults strike, two at a time. The seed fixes both lists, but not the timing."""

import itertools
import random
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from mulligan import Client
from tests.chaos import runs
from tests.chaos.faults import FAULTS, Victim
from tests.chaos.verdict import Verdict, incomplete_logs, judge, processes_of

_STUCK_AFTER = 60
POLICY = {"backoff.base": "20ms", "backoff.max": "1s", "retry.lost": 50, "quarantine.enabled": False}
POLICY |= {"process.idle_timeout": "3s", "process.max_attempts": 40}
# (weight, job)
_MIX = [
    (47, {}),
    (3, {"params": {"lines": 200_000}}),
    (15, {"params": {"failures": 1}, "policy": {"retry.local": 1}}),
    (10, {"params": {"failures": 3}, "policy": {"retry.local": 1, "retry.reput": 1}}),
    (5, {"params": {"failures": 999}, "policy": {"retry.local": 1, "retry.reput": 1}}),
    (8, {"params": {"seconds": 0.3}, "policy": {"retry.lost": 0}}),
    (6, {"params": {"seconds": 1, "exclusive": True}, "policy": {"attempt.exclusive": True}}),
    (1, {"params": {"seconds": 7, "exclusive": True}, "policy": {"attempt.exclusive": True}}),
    (1, {"params": {"seconds": 7}}),
    (4, {"params": {"failures": 1}, "policy": {"retry.reput": 1}, "array": {"size": 3}}),
]


class Strike(NamedTuple):
    fault: Callable
    target: str
    began: float
    ended: float


def run_storm(seed, number, jobs, faults, sabotage=False, only=None, is_short=False, workflow_runs=None) -> Verdict:
    """Little is sent ahead while slow jobs wait, so `is_short` leaves them out. The runs come on top of the jobs."""
    dice = random.Random(number)
    mix = [(weight, job) for weight, job in _MIX if not (is_short and "seconds" in job.get("params", ()))]
    work = [_with_app(job, dice) for job in dice.choices([job for _, job in mix], [w for w, _ in mix], k=jobs)]
    deck = deal(dice, FAULTS, faults, bool(seed.postgres), only)
    run_params = [runs.draw_params(dice) for _ in range(jobs // 20 if workflow_runs is None else workflow_runs)]
    with Victim(seed, sabotage) as victim, Client(victim.url, seed.token, patience=300) as client:
        _register(victim)
        accepted, started, share = {}, {}, -(-jobs // faults)

        def submit(position):
            """Its share of the jobs, while the fault of the same number lasts."""
            for params in run_params[position::faults]:
                started[client.post_once("workflows/pipeline/runs/", {"params": params}, None)["id"]] = params
            for batch in (mine := work[position * share :][:share])[::2], mine[1::2]:
                accepted.update(zip(client.submit_many(batch) if batch else (), batch, strict=True))
                time.sleep(0.4)

        try:
            strike_all(victim, deck, submit)
            await_calm(lambda: _work_left(victim))
            verdict = judge(victim, accepted | runs.jobs_of(victim, started), [fault.__name__ for fault, _, _ in deck])
            runs.judge_runs(victim, started, verdict)
        finally:
            keep_logs(victim)
        verdict.broken["programs left"] += processes_of(victim, "MULLIGAN_RESULT_FILE")
    verdict.broken["processes left"] += processes_of(victim, "MULLIGAN_DATA_DIR")
    return verdict.without_kept_promises()


def strike_all(victim, deck, submit) -> list[Strike]:
    """Calls `submit` with each fault's position in the deck, while that fault lasts."""
    locks = defaultdict(threading.Lock)

    def turn(position):
        submitting, (fault, target, dice) = submitters.submit(submit, position), deck[position]
        with locks[target]:
            began = time.monotonic()
            fault(victim, target, dice)
        time.sleep(0.5)
        strike = Strike(fault, target, began, time.monotonic())
        submitting.result()
        return strike

    with ThreadPoolExecutor(2) as submitters, ThreadPoolExecutor(2) as strikers:
        return list(strikers.map(turn, range(len(deck))))


def _with_app(job, dice):
    """Half of the jobs run the program, and half a function, of whose failures a fifth are crashes."""
    params, kind = job.get("params", {}), dice.choice(["program", "program", "forked", "unforked"])
    if kind != "program" and "failures" in params and dice.random() < 0.2:
        params = params | {"crashes": True}
    return job | {"app": f"{'slow' if 'seconds' in params else 'quick'}-{kind}", "params": params}


def deal(dice, by_parts, count, has_postgresql, only):
    """Every kind comes once before any comes again."""
    kinds = [(fault, parts) for parts, faults in by_parts.items() for fault in faults if fault in (only or faults)]
    kinds = [(fault, parts) for fault, parts in kinds if has_postgresql or parts != ("postgresql",)]
    rounds = itertools.chain.from_iterable(dice.sample(kinds, len(kinds)) for _ in itertools.count())
    return [
        (fault, dice.choice(parts), random.Random(dice.random())) for fault, parts in itertools.islice(rounds, count)
    ]


def _register(victim):
    Path(f"{victim.ledger}.locks").mkdir()
    parameters = {
        "failures": {"type": "integer", "default": 0},
        "seconds": {"type": "number", "default": 0},
        "exclusive": {"type": "boolean", "default": False},
        "lines": {"type": "integer", "default": 0},
    }
    program = ["sh", str(Path(__file__).with_name("program.sh")), str(victim.ledger)]
    command = program + [f"{{{{{name}}}}}" for name in parameters]
    for name in ("quick", "slow"):  # apart, so that the quick one is sent ahead
        victim.api.post("apps/", {"name": f"{name}-program", "command": command, "parameters": parameters})
        function = {"function": "function:work", "cwd": str(Path(__file__).parent)}
        for kind, env in (("forked", {}), ("unforked", {"CANNOT_FORK": "1"})):
            victim.api.post("apps/", {"name": f"{name}-{kind}", "env": env | {"LEDGER": str(victim.ledger)}} | function)
    victim.api.patch("policies/global/", {"values": POLICY})
    victim.api.post("workflows/", runs.WORKFLOW)


def _work_left(victim):
    [(unfinished,)] = victim.query("SELECT count(*) FROM jobs_job WHERE ended_at IS NULL")
    [(steps,)] = victim.query("SELECT count(*) FROM workflows_step WHERE ended_at IS NULL")
    return unfinished + steps or len(incomplete_logs(victim))


def await_calm(work_left):
    """Until none is left, or nothing has moved for a long time."""
    last, changed_at = None, time.monotonic()
    while last != 0 and time.monotonic() - changed_at < _STUCK_AFTER:
        time.sleep(0.5)
        if (left := work_left()) != last:
            last, changed_at = left, time.monotonic()


def keep_logs(victim, sought="Traceback"):
    """The folder is about to go."""
    for log in victim.folder.glob("*.log"):
        text = log.read_text()
        if found := [match.start() for match in re.finditer(sought, text)]:
            print(f"--- {log.stem}, with {len(found)} like this\n{text[max(0, found[0] - 300) : found[0] + 6000]}")
