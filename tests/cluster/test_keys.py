import json

import pytest

from tests.support.cluster import Cluster, Job, mulligan
from tests.support.waiting import until

# The program takes a lock of its own, so that an overlap does not depend on Mulligan's records.
ALONE = 'flock -n -E 99 "$1" sh -c "$2"; code=$?; [ $code != 99 ] || touch "$1.overlap"; exit $code'
SLOW_TO_STOP = "trap 'sleep 0.5; exit 1' TERM; echo up; sleep 600 & wait"


@pytest.fixture
def cluster(seed):
    with Cluster(seed, worker_timeout="6s") as made, made.watched():
        made.start_workers(a=[], b=[])
        yield made


def test_programs_of_a_key_never_overlap_through_a_cancel_a_lost_worker_and_a_killed_scheduler(cluster):
    lock, key = cluster.folder / "lock", {"key": "customer-17"}

    def submit(script, **policy):
        return cluster.submit(ALONE, str(lock), script, concurrency=key, policy=policy)

    cancelled, cut_off = submit(SLOW_TO_STOP), submit("echo up; sleep 600", **{"retry.lost": 0})
    rest = [submit("sleep 0.05") for _ in range(6)]
    flags = ("--concurrency-key", key["key"])
    last = Job(cluster, int(mulligan(cluster.env, "submit", "script", "script=true", *flags).stdout))
    cancelled.wait_for_output("up")
    assert f"which job {cancelled.id} holds" in mulligan(cluster.env, "jobs", "--key", key["key"]).stdout
    cluster.api.post(f"{cancelled.path}cancel/")
    cut_off.wait_for_output("up")
    cluster.crash_worker(cut_off.workers[0])
    until(lambda: rest[0].runs)
    cluster.kill("scheduler"), cluster.start_scheduler()
    last.wait("succeeded")
    assert list(dict.fromkeys(int(run.job_id) for run in cluster.runs)) == list(range(cancelled.id, last.id + 1))
    assert not lock.with_suffix(".overlap").exists()

    assert json.loads(mulligan(cluster.env, "queues", "--json").stdout)[0]["slots_wanted"] == 0
    assert mulligan(cluster.env, "usage", "--by", "user").stdout.split("\n")[1].startswith("ada")
    assert ",default,script,ada," in mulligan(cluster.env, "usage", "--csv").stdout
