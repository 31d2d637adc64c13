"""Installs a release from its commit, and upgrades it with jobs running, as docs/deploying.md says to."""

import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.support.cluster import MULLIGAN, Cluster, Job, Seed, gate, mulligan
from tests.support.servers import Postgres
from tests.support.waiting import until

_ROOT = Path(__file__).parents[2]
# It counts its own runs, since an attempt that a draining worker gives back unstarted takes a number too.
_SECOND_TIME = '! mkdir "ran-$MULLIGAN_JOB_ID" 2>/dev/null && echo \'"done"\' > "$MULLIGAN_RESULT_FILE"'
_RETRIED = {"retry.local": 1, "backoff.base": "20ms", "backoff.jitter": "none"}
# Runs with the release's own client throughout, and prints the id of each job that it has seen succeed.
_CALLER = f"""
import os, sys
from controlplane.client import Client

with Client(patience=120) as client:
    while not os.path.exists(sys.argv[1]):
        job = client.submit("script", params={{"script": {_SECOND_TIME!r}}}, policy={_RETRIED!r})
        assert client.wait(job["id"], timeout=120)["state"] == "succeeded"
        assert [task["result"] for task in client.tasks(job["id"])] == ["done"]
        print(job["id"], flush=True)
"""


def install(commit, folder):
    """With the packages that it had pinned. Returns the folder of its programs."""
    source, programs = folder / "source", folder / "venv" / "bin"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", _ROOT, source], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=source, check=True)
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "--quiet", "-r", "requirements/run.txt", "."], cwd=source, check=True)
    return programs


def upgrade(programs, postgres):
    old = [programs / "mulligan"]
    with Seed(postgres, old) as seed, ExitStack() as cleanup:
        cluster = Cluster(seed)
        cluster.command = old
        cleanup.enter_context(cluster)
        cleanup.enter_context(cluster.watched())
        cluster.api.patch("policies/global/", {"values": {"quarantine.enabled": False}})
        cluster.start_workers(a=["--slots", "6"], b=["--slots", "6"])
        opened, stopped = cluster.folder / "opened", cluster.folder / "stopped"
        script = f"echo before; {gate(opened)}; echo after"
        running = [cluster.submit(script, **kind) for kind in ({}, {"array": {"size": 3}}, {"group": {"size": 2}})]
        backing_off = cluster.submit(_SECOND_TIME, policy=_RETRIED | {"backoff.base": "1h", "backoff.max": "1h"})
        until(lambda: [len(job.runs) for job in running] == [1, 3, 2], "the programs to start")
        backing_off.wait("backoff")
        caller = cluster.spawn("caller", [programs / "python", "-c", _CALLER, stopped], cluster.env)

        def await_calls():
            wanted = len(cluster.output_of("caller").split()) + 10
            until(lambda: caller.poll() or len(cluster.output_of("caller").split()) >= wanted, "ten more calls", 120)
            assert caller.poll() is None

        await_calls()
        cluster.shut_down("scheduler")
        assert mulligan(cluster.env, "migrate").returncode == 0
        cluster.command = MULLIGAN
        cluster.start_scheduler()
        await_calls()
        cluster.shut_down("web")
        cluster.start_web()
        await_calls()

        opened.touch()
        cluster.api.post(f"{backing_off.path}run-now/")
        assert {job.wait()["state"] for job in [*running, backing_off]} == {"succeeded"}
        assert [job.log() for job in running] == [b"before\nafter\n"] * 3
        assert [job.outcomes for job in running] == [["succeeded"] * size for size in (1, 3, 2)]
        said = mulligan(cluster.env, "run", "--", "echo", "hello", command=old, cwd=cluster.folder)
        assert (said.returncode, said.stdout) == (0, "hello\n")

        cluster.api.post("apps/", {"name": "function", "function": "platform:system"})
        function = cluster.post({"app": "function"})
        cluster.start_workers(c=[])
        assert function.wait()["state"] == "succeeded"
        assert [attempt["worker"] for attempt in function.attempts] == ["c"]
        cluster.shut_down("a", "b")
        await_calls()

        stopped.touch()
        assert caller.wait(120) == 0
        called = [Job(cluster, int(job)) for job in cluster.output_of("caller").split()]
        started = [[attempt["outcome"] for attempt in job.attempts if attempt["started_at"]] for job in called]
        assert all(outcomes == ["exit", "succeeded"] for outcomes in started)
        assert set(Counter((run.job_id, run.task_index, run.attempt) for run in cluster.runs).values()) == {1}
        return len(called)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python -m tests.releases.upgrade COMMIT")
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        installed = install(sys.argv[1], Path(folder))
        for name, database in (("PostgreSQL", server), ("SQLite", None)):
            print(f"{name}: upgraded, while the release's client ran {upgrade(installed, database)} jobs.", flush=True)
