"""The same empty Celery task under Celery's own workers and under `mulligan celery`.

The messages are put in a queue that nobody serves, which is then renamed. So a rate runs from the moment at which
warm workers have a full broker to the last result.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
from redis import Redis as RedisClient

from bench.common import JOBS, stamps_in
from bench.ours import cpu_seconds_of
from bench.rivals import Rival
from tests.support.cluster import MULLIGAN, Cluster, Seed, clean_environment
from tests.support.servers import Redis
from tests.support.waiting import until

_APP = "bench.peers.celery_app"
_WARM_UP = 16
_LAST_COMMIT = "SELECT extract(epoch FROM max(pg_xact_commit_timestamp(xmin))) FROM {}"


def _fill(env: dict[str, str], count: int, pause: float = 0) -> None:
    subprocess.run([sys.executable, "-m", _APP, str(count), str(pause)], env=env, check=True)


def _release(env: dict[str, str]) -> float:
    with RedisClient.from_url(env["BENCH_REDIS"]) as broker:
        began = time.time()
        broker.rename("held", "celery")
    return began


def _await_runs(env: dict[str, str], count: int) -> None:
    stamps = Path(env["BENCH_STAMPS"])
    until(lambda: stamps.stat().st_size >= count * len(f"{time.time():.6f} ") * 2, "the runs", 600)


def _warm_up(env: dict[str, str]) -> None:
    """Until every slot has run something."""
    _fill(env, _WARM_UP, 0.5)
    _release(env)
    _await_runs(env, _WARM_UP)
    Path(env["BENCH_STAMPS"]).write_text("")


def under_celery(seed: Seed, with_results: bool = False) -> float:
    with Rival(seed, with_django=with_results) as rival:
        rival.env["BENCH_DB_REUSE_MAX"] = str(JOBS)  # or Celery would connect to PostgreSQL anew for each task
        rival.start_celery()
        _warm_up(rival.env)
        _fill(rival.env, JOBS)
        began = _release(rival.env)
        _await_runs(rival.env, JOBS)
        if not with_results:
            return JOBS / (max(stamps_in(rival.stamps)) - began)
        with psycopg.connect(rival.env["BENCH_DATABASE"], autocommit=True) as database:
            table = "django_celery_results_taskresult WHERE status = 'SUCCESS'"
            until(lambda: database.execute(f"SELECT count(*) FROM {table}").fetchall() == [(JOBS + _WARM_UP,)])
            return JOBS / (float(database.execute(_LAST_COMMIT.format(table)).fetchall()[0][0]) - began)


@contextmanager
def _mulligan(seed: Seed) -> Iterator[tuple[Cluster, Redis, dict[str, str]]]:
    with Redis() as broker, Cluster(seed) as cluster:
        (stamps := cluster.folder / "stamps").touch()
        own = {"PYTHONPATH": str(Path(__file__).parents[1]), "BENCH_REDIS": broker.url, "BENCH_STAMPS": str(stamps)}
        for name in "ab":
            flags = ["-A", _APP, "--python", sys.executable, "-c", "4", "-n", name]
            cluster.spawn(name, [*MULLIGAN, "celery", *flags], cluster.worker_env | own)
        for name in "ab":
            cluster.await_worker(name)
        _warm_up(env := clean_environment(**own))
        yield cluster, broker, env


def under_mulligan(seed: Seed) -> dict[str, float]:
    """Tasks a second, and where the machine's time goes, in CPU milliseconds a task."""
    with _mulligan(seed) as (cluster, broker, env):
        _fill(env, JOBS)
        before = _cpu_seconds(cluster, broker)
        began = _release(env)
        _await_runs(env, JOBS)
        until(lambda: not cluster.query("SELECT 1 FROM jobs_job WHERE state IN ('pending', 'running') LIMIT 1"))
        spent = _cpu_seconds(cluster, broker)
        assert cluster.query("SELECT count(*) FROM jobs_job WHERE state = 'succeeded'") == [(JOBS + _WARM_UP,)]
        rate = JOBS / (float(cluster.query(_LAST_COMMIT.format("jobs_job"))[0][0]) - began)
        return {"": rate} | {f"CPU ms, {part}": (spent[part] - before[part]) / JOBS * 1000 for part in spent}


def _descendants(cluster: Cluster) -> list[psutil.Process]:
    return [child for name in "ab" for child in psutil.Process(cluster.processes[name].pid).children(recursive=True)]


def _cpu_seconds(cluster: Cluster, broker: Redis) -> dict[str, float]:
    database = psutil.Process(cluster.seed.postgres.process.pid)
    project = _descendants(cluster)  # of which only the intake processes have a second thread
    parts = {
        "intake": [process for process in project if process.num_threads() > 1],
        "runners": [process for process in project if process.num_threads() == 1],
        "workers": [psutil.Process(cluster.processes[name].pid) for name in "ab"],
        "scheduler": [psutil.Process(cluster.processes["scheduler"].pid)],
        "housekeeper": psutil.Process(cluster.processes["scheduler"].pid).children(),
        "PostgreSQL": [database, *database.children()],
        "Mulligan's Redis": [psutil.Process(cluster.redis.process.pid)],
        "the broker": [psutil.Process(broker.process.pid)],
    }
    return {part: cpu_seconds_of(processes) for part, processes in parts.items()}
