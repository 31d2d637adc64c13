"""Much output, on a slow link and into a small Redis."""

import sys

import psutil
import pytest

from mulligan import Client
from tests.support.cluster import Cluster, gate
from tests.support.relay import Relay
from tests.support.servers import Redis
from tests.support.waiting import until

LINES = 1_380_000  # just under the default log limit
PRINTED = "".join(f"{n}\n" for n in range(1, LINES + 1)).encode()
MBIT = 10**6 / 8


class Constrained(Cluster):
    def new_redis(self):
        return Redis(options=["--maxmemory", "64mb"])

    def start(self):
        super().start()
        self.link = Relay(self.folder / "link.sock", self.redis.socket)
        self.cleanup.callback(self.link.close)
        self.worker_env |= {"MULLIGAN_REDIS_URL": f"unix://{self.folder}/link.sock"}
        self.start_workers(w=["--slots", "13"])

    def whole_log(self, job):
        with Client(self.url, self.seed.token) as client:
            return client.log(job.attempts[-1]["id"])


@pytest.fixture(scope="module")
def standing(seed):
    with Constrained(seed, worker_timeout="9s") as made:
        yield made


@pytest.fixture
def cluster(standing):
    standing.link.rate = None
    standing.vacate()
    with standing.watched():
        yield standing
    assert not standing.query("SELECT 1 FROM jobs_attempt WHERE outcome = 'lost'")


def test_two_large_logs_cross_a_slow_link_once_and_an_exclusive_job_beside_them_lives(cluster, tmp_path):
    bystander = cluster.submit(gate(tmp_path / "go"), policy={"attempt.exclusive": True, "retry.lost": 0})
    bystander.wait_for_run()
    cluster.link.rate, before = 20 * MBIT, cluster.link.bytes_sent
    loud = [cluster.submit(f"seq {LINES}") for _ in range(2)]
    assert [job.wait()["state"] for job in loud] == ["succeeded"] * 2
    assert all(cluster.whole_log(job) == PRINTED for job in loud)
    assert cluster.link.bytes_sent - before < 1.1 * 2 * len(PRINTED)
    (tmp_path / "go").touch()
    assert bystander.wait()["state"] == "succeeded"


def test_reports_overtake_a_log_that_then_outlives_its_worker(cluster):
    cluster.link.rate = 2 * MBIT
    rule = {"output": "disk quota", "action": "succeed"}
    loud = cluster.submit(f"seq {LINES}; echo disk quota >&2; exit 1", policy={"retry.rules": [rule]})
    assert loud.wait()["state"] == "succeeded"
    quiet = cluster.submit("echo hello")
    assert (quiet.wait()["state"], cluster.whole_log(quiet), len(loud.log()) < len(PRINTED)) == (
        "succeeded",
        b"hello\n",
        True,
    )
    cluster.crash_worker("w")
    cluster.link.rate = None
    assert cluster.whole_log(loud) == PRINTED
    until(lambda: not any((cluster.folder / "workers/workers/w/logs").iterdir()), "the worker's files to go")


def test_many_large_results_cross_a_slow_link_about_once(cluster):
    cluster.link.rate, before = 4 * MBIT, cluster.link.bytes_sent
    job = cluster.submit("""printf '"%060000d"' 0 > "$MULLIGAN_RESULT_FILE" """, array={"size": 40})
    assert job.wait()["state"] == "succeeded"
    assert cluster.link.bytes_sent - before < 1.5 * 40 * 60_000


def test_a_large_request_crosses_a_slow_link(cluster):
    cluster.link.rate, before = 8 * MBIT, cluster.link.bytes_sent
    add = "from mulligan import current_task; current_task().add_many([{'script': '#' * 5000}] * 1000)"
    driver = cluster.driver('"$1" -c "$2"', sys.executable, add)
    job = cluster.submit("true", array={"open": True, "max_running": 1}, driver=driver)
    until(lambda: job.read()["array"]["size"] == 1000, "the tasks", 60)
    assert cluster.link.bytes_sent - before < 1.5 * 5000 * 1000


def test_floods_take_little_memory_in_the_worker_and_in_redis(cluster):
    worker = psutil.Process(cluster.processes["w"].pid)
    before = most = worker.memory_info().rss
    jobs = [cluster.submit("yes | head -c 40000000; yes | head -c 40000000 >&2") for _ in range(12)]

    def is_stored():
        nonlocal most
        most = max(most, worker.memory_info().rss)
        has_ended = all(job.read()["ended_at"] for job in jobs)
        return has_ended and not any((cluster.folder / "workers/workers/w/logs").iterdir())

    until(is_stored, "the logs", 120)
    assert most - before < 48 * 2**20
    assert cluster.redis.client.info("memory")["used_memory_peak"] < 32 * 2**20
    half = b"y\n" * (5 * 2**19)
    assert (
        cluster.whole_log(jobs[-1])
        == half + f"\n[... {40_000_000 - 2 * len(half):,} bytes not kept ...]\n".encode() + half
    )
