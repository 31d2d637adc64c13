"""Measures that have no peer."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from bench.common import stamps_in
from bench.ours import await_jobs, running, submit
from tests.support.cluster import MULLIGAN, Seed
from tests.support.up import running_up

_ROUNDS = """
import time
from controlplane.client import current_task
task = current_task()
task.barrier()
began = time.monotonic()
for _ in range(500):
    task.allreduce([1.0])
task.set_result(500 / (time.monotonic() - began))
"""
_DUE = """
    SELECT job_id, extract(epoch FROM ended_at)::float + (decision->>'delay')::float FROM jobs_attempt WHERE number = 1
"""
_IDLE_FOR = 20


def lateness(seed: Seed) -> dict[str, float]:
    """100 retries that fall due at random over 10 s. The program itself notes when it starts."""
    with running(seed) as cluster:
        policy = {"retry.local": 1, "backoff.curve": "fixed", "backoff.base": 20, "backoff.jitter": "equal"}
        script = '[ "$MULLIGAN_ATTEMPT" = 2 ] && date +%s.%N > "start-$MULLIGAN_JOB_ID"'
        cluster.api.post("apps/", {"name": "stamp", "command": ["sh", "-c", script]})
        ids = submit(cluster, 100, app="stamp", policy=policy)
        time.sleep(21)
        await_jobs(cluster, ids[0], ids[-1])
        late = [(stamps_in(cluster.folder / f"start-{job}")[0] - due) * 1000 for job, due in cluster.query(_DUE)]
        cuts = statistics.quantiles(late, n=100, method="inclusive")
        return {"p50 ms": cuts[49], "p99 ms": cuts[98]}


def allreduce(seed: Seed) -> float:
    with running(seed) as cluster:
        cluster.api.post("apps/", {"name": "rounds", "command": [sys.executable, "-c", _ROUNDS]})
        [job] = submit(cluster, 1, app="rounds", group={"size": 4})
        await_jobs(cluster, job, job)
        return float(cluster.api.all(f"jobs/{job}/tasks/")[0]["result"])


def idle(seed: Seed) -> dict[str, float]:
    """`mulligan up` with its defaults. Memory is the resident size, with a process's children."""
    with tempfile.TemporaryDirectory() as folder, running_up([*MULLIGAN, "up"], Path(folder)) as up:
        parent = psutil.Process(up.process.pid)
        parts = {"up": [parent]}
        for child in parent.children():
            name = next((word for word in ("web", "scheduler", "local-1", "local-2") if word in child.cmdline()), None)
            parts.setdefault(name or ("redis" if "python" not in child.name() else "up"), []).extend(
                [child, *child.children()]
            )
        time.sleep(3)
        before = {name: _cpu(processes) for name, processes in parts.items()}
        time.sleep(_IDLE_FOR)
        shares = {f"{name} CPU %": (_cpu(parts[name]) - before[name]) / _IDLE_FOR * 100 for name in parts}
        sizes = {f"{name} MB": sum(p.memory_info().rss for p in parts[name]) / 1e6 for name in parts}
        return shares | {"all CPU %": sum(shares.values())} | sizes


def _cpu(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
