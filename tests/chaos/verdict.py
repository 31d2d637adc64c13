"""Holds Mulligan's records against the programs' own ledger."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

PROMISES = (
    "lost",
    "started twice",
    "stuck",
    "over budget",
    "overlapped",
    "wrong record",
    "log incomplete",
    "another's output",
    "programs left",
    "processes left",
)
_NOT_CELERY = "queue <> 'celery'"  # those have their own ledger and verdict
_FAILURES = ("exit", "exception", "signal")


@dataclass
class Verdict:
    facts: dict
    promises: tuple = PROMISES
    broken: dict = field(default_factory=lambda: defaultdict(list))

    def include(self, prefix, other):
        """The faults and the processes are the same for both."""
        self.facts |= {f"{name} ({prefix})": count for name, count in other.facts.items() if name != "faults"}
        self.promises += tuple(f"{name} ({prefix})" for name in other.promises if name != "processes left")
        self.broken |= {f"{name} ({prefix})": cases for name, cases in other.broken.items()}

    def without_kept_promises(self):
        self.broken = {name: cases for name, cases in self.broken.items() if cases}
        return self

    def __str__(self):
        counts = self.facts | {name: len(self.broken.get(name, ())) for name in self.promises}
        cases = "".join(f"\n  {name}: {cases[:5]}" for name, cases in self.broken.items())
        return ", ".join(f"{count:,} {name}" for name, count in counts.items()) + cases


def judge(victim, accepted, faults):
    ledger = defaultdict(Counter)
    for word, job, index, number, worker in map(str.split, victim.ledger.read_text().splitlines()):
        ledger[word][int(job), int(index), int(number), worker] += 1
    ends = victim.query(f"SELECT id, state, end_code FROM jobs_job WHERE {_NOT_CELERY}")
    jobs = {job: (state, code) for job, state, code in ends}
    rows = victim.query(f"SELECT job_id, task_index, number, worker, outcome FROM jobs_attempt WHERE {_NOT_CELERY}")
    outcomes = {tuple(row[:4]): row[4] for row in rows}
    by_task = defaultdict(list)
    for run in outcomes:
        by_task[run[:2]].append(run)

    facts = {"jobs": len(accepted), "faults": len(faults), "runs": ledger["start"].total()}
    [(facts["sent ahead"],)] = victim.query(f"SELECT count(*) FROM jobs_attempt WHERE is_ahead AND {_NOT_CELERY}")
    verdict = Verdict(facts | {"attempts given up with a worker": Counter(outcomes.values())["lost"]})
    broken = verdict.broken
    broken["started twice"] = [run for run, count in ledger["start"].items() if count > 1]
    broken["overlapped"] = list(ledger["overlap"])
    broken["lost"] = sorted(set(accepted) - set(jobs))
    broken["wrong record"] = [*set(jobs) - set(accepted), *set(ledger["start"]) - set(outcomes)]
    broken["log incomplete"] = incomplete_logs(victim)
    broken["another's output"] = _misplaced_output(victim)
    shown_by = {"succeeded": "success"} | dict.fromkeys(_FAILURES, "failure")
    for run, outcome in outcomes.items():
        is_true = run in ledger[shown_by[outcome]] if outcome in shown_by else outcome in ("lost", "stopped")
        if outcome and not is_true:
            broken["wrong record"].append((run, outcome))
    for job, (state, code) in jobs.items():
        if not code:
            broken["stuck"].append((job, state))
        elif job in accepted:
            for index in range(accepted[job].get("array", {}).get("size", 1)):
                runs = {run: outcomes[run] for run in by_task[job, index]}
                if fault := _judge_task(code, accepted[job].get("policy", {}), runs, ledger["start"]):
                    broken[fault].append((job, code, runs))
    return verdict


def incomplete_logs(victim):
    """Of attempts whose end was reported. None of them reaches the log limit."""
    stored = "SELECT coalesce(sum(length(data)), 0) FROM jobs_logchunk WHERE attempt_id = attempt.id"
    return victim.query(
        f"SELECT job_id, number FROM jobs_attempt attempt WHERE stdout_size + stderr_size <> ({stored})"
    )


def _misplaced_output(victim):
    """Each run prints its own name first, and a function also returns it."""
    name = "attempt.job_id || ' ' || task_index || ' ' || number || ' ' || worker"
    logs = victim.query(
        f"SELECT {name}, substr(data, 1, 100) FROM jobs_attempt attempt JOIN jobs_logchunk ON attempt_id = attempt.id "
        f"WHERE stream = 'stdout' AND start = 0 AND attempt.{_NOT_CELERY}"
    )
    results = victim.query(
        f"SELECT {name}, CAST(result AS text) FROM jobs_attempt attempt JOIN jobs_task task ON task_id = task.id "
        f"WHERE outcome = 'succeeded' AND task.app NOT LIKE '%program' AND attempt.{_NOT_CELERY}"
    )
    wrong = [run for run, head in logs if bytes(head).partition(b"\n")[0] != run.encode()]
    return wrong + [run for run, result in results if result != f'"{run}"']


def _judge_task(code, policy, runs, started):
    ended, allowed = Counter(runs.values()), (policy.get("retry.local", 0) + 1) * (policy.get("retry.reput", 0) + 1)
    reruns = policy.get("retry.lost", 50)
    excused = min(ended["lost"], reruns) + (ended["stopped"] if reruns else 0)  # the latter were sent ahead
    if ended["lost"] > reruns + 1 or sum(run in started for run in runs) > allowed + excused:
        return "over budget"
    is_earned = {
        "completed": ended["succeeded"] == 1,
        "retries_exhausted": sum(map(ended.__getitem__, _FAILURES)) == allowed,
        "lost_too_often": ended["lost"] == reruns + 1,
    }
    return None if is_earned.get(code) else "lost"


def processes_of(victim, variable, without=None):
    """Those that are still there after a while, and have this variable pointing into the run's folder."""
    for _ in range(150):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                env = process.environ()
                if env.get(variable, "").startswith(str(victim.folder)) and without not in env:
                    found.append(process.cmdline())
        if not found:
            break
        time.sleep(0.1)
    return found
