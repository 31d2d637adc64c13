"""The peers' side of each measure."""

import itertools
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx

from bench.common import JOBS, LATENCY_PAUSE, LATENCY_SAMPLES, TRUE, post_rate, stamping, stamps_in
from tests.support.cluster import Cluster, Seed, clean_environment
from tests.support.servers import Redis, free_port
from tests.support.waiting import until

_ROOT = Path(__file__).parents[1]
_PYTHON = [sys.executable, "-m"]
_DJANGO = {"DJANGO_SETTINGS_MODULE": "bench.peers.settings"}
_databases = itertools.count()


class Rival(Cluster):
    """A Redis and a database of its own, and whatever processes a measure starts."""

    def __init__(self, seed: Seed, with_django: bool = False) -> None:
        super().__init__(seed)
        self._with_django = with_django

    def start(self) -> None:
        redis, name = self.cleanup.enter_context(Redis()), f"rival{next(_databases)}"
        self.seed.postgres.execute(f"CREATE DATABASE {name}")
        self.stamps = self.folder / "stamps"
        self.stamps.touch()
        where = {"REDIS": redis.url, "DATABASE": self.seed.postgres.url(name), "STAMPS": str(self.stamps)}
        self.env = clean_environment(PYTHONPATH=str(_ROOT), **{f"BENCH_{key}": value for key, value in where.items()})
        if self._with_django:
            self.env |= _DJANGO
            self.call("django", "migrate", "--run-syncdb")

    def call(self, *arguments: object) -> str:
        return subprocess.check_output(
            [*_PYTHON, *map(str, arguments)], env=self.env, cwd=self.folder, text=True, stderr=subprocess.DEVNULL
        )

    def queue(self, peer: str, count: int, argv: list[str], pause: float = 0) -> list[float]:
        return [float(word) for word in self.call("bench.peers.submit", peer, count, pause, *argv).split()]

    def start_celery(self, pool: str = "prefork", app: str = "bench.peers.celery_app") -> None:
        for name in "ab":
            flags = ["-c", "4", "-P", pool, "-n", name, "--without-gossip", "--without-mingle", "--without-heartbeat"]
            self.spawn(name, [*_PYTHON, "celery", "-A", app, "worker", *flags], self.env)

    def warm_up(self, peer: str) -> None:
        """Until both workers have run something, and are idle again."""
        self.queue(peer, 16, ["sleep", "0.5"])
        self.await_runs(16)
        self.stamps.write_text("")

    def await_runs(self, count: int) -> None:
        until(lambda: self.stamps.stat().st_size >= count * len(f"{time.time():.6f} ") * 2, "the runs", 600)

    def drain(self, peer: str) -> float:
        self.warm_up(peer)
        return self.rate(JOBS, lambda: self.queue(peer, JOBS, TRUE))

    def rate(self, count: int, queue: Callable[[], object]) -> float:
        self._signal(signal.SIGSTOP)
        queue()
        self._signal(signal.SIGCONT)
        self.await_runs(count)
        return count / (max(times := stamps_in(self.stamps)) - min(times))

    def _signal(self, signum: int) -> None:
        for process in self.processes.values():
            os.killpg(process.pid, signum)


def celery_drain(seed: Seed, pool: str = "prefork") -> float:
    with Rival(seed) as rival:
        rival.start_celery(pool)
        return rival.drain("celery")


def procrastinate_drain(seed: Seed) -> float:
    with Rival(seed) as rival:
        app = ["procrastinate", "--app", "bench.peers.procrastinate_app.app", "--log-level", "warning"]
        rival.call(*app, "schema", "--apply")
        for name in "ab":
            rival.spawn(name, [*_PYTHON, *app, "worker", "--concurrency", "4"], rival.env)
        return rival.drain("procrastinate")


def hyperqueue_drain(seed: Seed) -> float:
    with Rival(seed) as rival:
        return float(rival.call("bench.peers.hyperqueue_array").split()[-1])


def celery_results_latency(seed: Seed) -> float:
    with Rival(seed, with_django=True) as rival:
        rival.start_celery()
        rival.warm_up("celery")
        sent = rival.queue("celery", LATENCY_SAMPLES, stamping(starts := rival.folder / "starts"), LATENCY_PAUSE)
        rival.await_runs(LATENCY_SAMPLES)
        return statistics.median(at - since for at, since in zip(stamps_in(starts), sent, strict=True)) * 1000


def celery_delay_rate(seed: Seed) -> float:
    with Rival(seed) as rival:
        sent = rival.queue("celery", JOBS // 2, TRUE)
        return (len(sent) - 2) / (sent[-1] - sent[1])  # the first one connects


def drf_post_rate(seed: Seed, is_hosted: bool = False) -> float:
    """Hosted, the bare view stands behind Mulligan's middleware and token check."""
    with Rival(seed, with_django=not is_hosted) as rival:
        if is_hosted:
            data = rival.folder / "data"
            rival.env |= seed.copy_to(data) | {"MULLIGAN_DATA_DIR": str(data)}
            rival.env["DJANGO_SETTINGS_MODULE"] = "bench.peers.hosted_settings"
            rival.call("django", "migrate", "--run-syncdb", "--skip-checks")
        url = f"http://127.0.0.1:{(port := free_port())}"
        flags = ["--interface", "wsgi", "--blocking-threads", "8", "--port", str(port)]
        rival.spawn("web", [*_PYTHON, "granian", *flags, "bench.peers.wsgi:application"], rival.env)

        def answers() -> bool:
            with suppress(httpx.TransportError):
                return httpx.get(url, trust_env=False).status_code == 404
            return False

        until(answers)
        return post_rate(url, seed.token)
