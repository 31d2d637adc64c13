"""Programs, functions and workflow runs, submitted over REST."""

import time
from contextlib import contextmanager
from pathlib import Path

from mulligan import Client
from tests.chaos import runs
from tests.chaos.faults import FAULTS, WORKERS
from tests.chaos.verdict import incomplete_logs, judge, processes_of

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


class Jobs:
    workers, faults = WORKERS, FAULTS

    def __init__(self, dice, jobs, is_short, workflow_runs):
        """Little is sent ahead while slow jobs wait, so `is_short` leaves them out. Runs come on top of the jobs."""
        mix = [(weight, job) for weight, job in _MIX if not (is_short and "seconds" in job.get("params", ()))]
        drawn = dice.choices([job for _, job in mix], [weight for weight, _ in mix], k=jobs)
        self.jobs = [_with_app(job, dice) for job in drawn]
        self.runs = [runs.draw_params(dice) for _ in range(jobs // 20 if workflow_runs is None else workflow_runs)]
        self.accepted, self.started = {}, {}

    @contextmanager
    def submitting(self, victim):
        def submit(share):
            for params in self.runs[share]:
                self.started[client.post_once("workflows/pipeline/runs/", {"params": params}, None)["id"]] = params
            for batch in (mine := self.jobs[share])[::2], mine[1::2]:
                self.accepted.update(zip(client.submit_many(batch) if batch else (), batch, strict=True))
                time.sleep(0.4)

        _register(victim)
        with Client(victim.url, victim.seed.token, patience=300) as client:
            yield submit

    def work_left(self, victim):
        [(unfinished,)] = victim.query("SELECT count(*) FROM jobs_job WHERE ended_at IS NULL")
        [(steps,)] = victim.query("SELECT count(*) FROM workflows_step WHERE ended_at IS NULL")
        return unfinished + steps or len(incomplete_logs(victim))

    def judge(self, victim, strikes):
        verdict = judge(victim, self.accepted | runs.jobs_of(victim, self.started), strikes)
        runs.judge_runs(victim, self.started, verdict)
        # A Celery project's processes stay for as long as their worker does.
        verdict.broken["programs left"] += processes_of(victim, "MULLIGAN_RESULT_FILE", without="SHOP_FOLDER")
        return verdict


def _with_app(job, dice):
    """Half of the jobs run the program, and half a function, of whose failures a fifth are crashes."""
    params, kind = job.get("params", {}), dice.choice(["program", "program", "forked", "unforked"])
    if kind != "program" and "failures" in params and dice.random() < 0.2:
        params = params | {"crashes": True}
    return job | {"app": f"{'slow' if 'seconds' in params else 'quick'}-{kind}", "params": params}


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
    victim.api.post("workflows/", runs.WORKFLOW)
