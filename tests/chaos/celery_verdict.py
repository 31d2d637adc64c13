"""Holds what a Celery project has seen, by its ledger and its results, against what its tasks must come to."""

import json
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.chaos.verdict import Verdict

PROMISES = (
    "lost",
    "made two jobs",
    "started twice",
    "stuck",
    "get hangs",
    "wrong result",
    "chord body not run",
    "ran after a failure",
    "failure seen early",
    "errback missing",
    "errback repeated",
    "processes left",
)
_SIGNS_OF_FAILURE = ("FAILURE", "REVOKED", "errback", "on_failure")


class Entry(NamedTuple):
    attempt: int
    worker: str
    at: float


def judge(victim, flows, faults, losses):
    """`losses` are the strikes that may make a worker lost."""
    steps = [step for flow in flows for step in flow["steps"]]
    with victim.caller("get") as caller:
        results = json.loads(caller.communicate(json.dumps([step["id"] for step in steps]))[0])
    ledger = defaultdict(lambda: defaultdict(list))
    for word, task_id, attempt, worker, at in map(str.split, victim.shop_ledger.read_text().splitlines()):
        ledger[task_id][word].append(Entry(int(attempt), worker, float(at)))
    jobs = defaultdict(list)
    columns = "celery_id, id, state, ended_at IS NULL OR is_unsettled"
    for task_id, *job in victim.query(f"SELECT {columns} FROM jobs_taskmessage JOIN jobs_job ON id = job_id"):
        jobs[task_id].append(job)

    verdict = Verdict(_facts(victim, flows, faults, ledger), PROMISES)
    for flow in flows:
        for step in flow["steps"]:
            task_id, is_body = step["id"], flow["is_chord"] and step is flow["steps"][-1]
            found = _judge_step(step, is_body, jobs[task_id], ledger[task_id], results[task_id], losses)
            for promise in (promise for promise, is_broken in found.items() if is_broken):
                verdict.broken[promise].append((step, results[task_id], jobs[task_id], dict(ledger[task_id])))
    return verdict


def _facts(victim, flows, faults, ledger):
    [(lost,)] = victim.query("SELECT count(*) FROM jobs_attempt WHERE outcome = 'lost' AND queue = 'celery'")
    [(settled,)] = victim.query("SELECT count(*) FROM jobs_event WHERE kind = 'settled'")
    return {
        "tasks": sum(len(flow["steps"]) for flow in flows),
        "chords": sum(flow["is_chord"] for flow in flows),
        "faults": faults,
        "intakes struck while holding messages": victim.caught_holding,
        "runs": sum(len(said["start"]) for said in ledger.values()),
        "attempts given up with a worker": lost,
        "successes run again": sum(len(said["on_success"]) > 1 for said in ledger.values()),
        "settlements": settled,
        "errbacks": sum(bool(said["errback"]) for said in ledger.values()),
        "errbacks run again": sum(len(said["errback"]) > 1 for said in ledger.values()),
    }


def _judge_step(step, is_body, jobs, said, result, losses):
    """Whether each promise is broken."""
    should_fail = isinstance(step["gives"], str)
    found = {"get hangs": result is None, "wrong result": result not in (None, step["gives"])}
    if not step["runs"]:
        return found | {"ran after a failure": jobs or said["start"]}
    seen_at = min((entry.at for word in _SIGNS_OF_FAILURE for entry in said[word]), default=None)
    last_start = max(said["start"], default=Entry(0, "", 0)).at
    return found | {
        "chord body not run" if is_body else "lost": not jobs or not (should_fail or said["success"]),
        "made two jobs": len(jobs) > 1,
        "started twice": max(Counter(entry.attempt for entry in said["start"]).values(), default=0) > len(jobs),
        "stuck": any(is_open for _, _, is_open in jobs),
        "failure seen early": seen_at is not None and (not should_fail or seen_at < last_start),
        "errback missing": should_fail and not (said["errback"] and said["on_failure"]),
        "errback repeated": any(_is_repeated(said[word], losses) for word in ("errback", "on_failure")),
    }


def _is_repeated(calls, losses):
    """Unless, between two calls, a fault held the worker that made the first."""
    return any(
        not any(loss.target == first.worker and loss.began < second.at and first.at < loss.ended for loss in losses)
        for first, second in pairwise(calls)
    )
