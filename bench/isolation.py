"""One user's heavy load beside another's trivial jobs: python -m bench.isolation [--sqlite] [LOAD ...]

While each load lasts, a job is submitted to another queue, again and again. The figure is the longest time from
just before its POST to its program's start. The run fails if one is over a second.
"""

import argparse
import io
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout

import psutil

from bench.common import TRUE, stamping, stamps_in
from bench.loads import LOADS, Load
from tests.support.cluster import Cluster, Seed
from tests.support.relay import Relay
from tests.support.servers import Postgres
from tests.support.waiting import until

TARGET = 1.0
_PAUSE = 0.2


@contextmanager
def _shared_cluster(seed: Seed) -> Iterator[tuple[Cluster, Relay]]:
    """One worker runs both queues, so that they share its link too."""
    with Cluster(seed) as cluster, cluster.watched():
        link = Relay(cluster.folder / "link.sock", cluster.redis.socket)
        cluster.cleanup.callback(link.close)
        cluster.start_workers({"MULLIGAN_REDIS_URL": f"unix://{cluster.folder}/link.sock"}, w=["--slots", "13"])
        cluster.api.patch("queues/default/", {"max_running": 12})
        cluster.api.post("queues/", {"name": "other"})
        cluster.api.post("apps/", {"name": "true", "command": TRUE})
        cluster.api.post("apps/", {"name": "stamp", "command": stamping(cluster.folder / "stamps")})
        yield cluster, link


def _time_to_start(cluster: Cluster) -> float:
    file = cluster.folder / "stamps"
    earlier, began = len(stamps_in(file)), time.time()
    cluster.api.post("jobs/", {"app": "stamp", "queue": "other"})
    return until(lambda: stamps_in(file)[earlier:], "the trivial job", 120)[0] - began


def measure(seed: Seed, load: Load) -> tuple[list[float], dict[str, float]]:
    """The trivial jobs' waits, and by how many MB each process grew at most."""
    with _shared_cluster(seed) as (cluster, link), ThreadPoolExecutor(1) as pool:
        _time_to_start(cluster)
        processes = {name: psutil.Process(cluster.processes[name].pid) for name in ("w", "scheduler")}
        processes["redis"] = psutil.Process(cluster.redis.process.pid)
        before = {name: process.memory_info().rss for name, process in processes.items()}
        most, waits, is_over = dict(before), [], threading.Event()

        def probe() -> None:
            while not is_over.wait(_PAUSE):
                waits.append(_time_to_start(cluster))
                most.update((name, max(most[name], process.memory_info().rss)) for name, process in processes.items())

        probing = pool.submit(probe)
        try:
            load(cluster, link)
        finally:
            is_over.set()
        probing.result()
        assert not cluster.query("SELECT 1 FROM jobs_attempt WHERE outcome = 'lost'")
    return waits, {name: (most[name] - before[name]) / 1e6 for name in most}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.isolation")
    parser.add_argument("loads", nargs="*", help=f"by default all: {', '.join(LOADS)}")
    parser.add_argument("--sqlite", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.loads) - set(LOADS):
        parser.error(f"there is no load {min(unknown)}")
    missed = []
    with ExitStack() as stack:
        seed = stack.enter_context(Seed(None if given.sqlite else stack.enter_context(Postgres(is_durable=True))))
        for name in given.loads or LOADS:
            with redirect_stdout(io.StringIO()):  # the helpers print what their processes logged
                waits, growth = measure(seed, LOADS[name])
            grown = ", ".join(f"{part} +{size:.0f} MB" for part, size in growth.items())
            timed = f"longest {max(waits):.2f} s, median {statistics.median(waits):.2f} s, of {len(waits)}"
            print(f"{name:22}{timed}; {grown}", flush=True)
            missed += [name] * (max(waits) > TARGET)
    sys.exit(f"Over {TARGET:g} s: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
