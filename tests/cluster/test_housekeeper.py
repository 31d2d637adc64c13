import os

import psutil
import pytest

from tests.support.cluster import Cluster
from tests.support.waiting import freeze, is_alive, until

pytestmark = pytest.mark.skipif(
    os.environ.get("TEST_DATABASE") != "postgresql", reason="SQLite needs no second process"
)


def causes_counted(cluster):
    return sum(cause["count"] for cause in cluster.api.all("failures/"))


def test_jobs_run_while_the_housekeeper_is_frozen_and_it_lives_as_long_as_its_scheduler(seed):
    with Cluster(seed) as cluster:
        cluster.start_workers(a=[])
        scheduler = psutil.Process(cluster.processes["scheduler"].pid)
        [housekeeper] = scheduler.children()
        freeze(housekeeper.pid)
        job = cluster.submit("echo broken; exit 1")
        job.wait("failed")
        assert (job.log(), causes_counted(cluster)) == (b"", 0)

        housekeeper.kill()
        until(lambda: job.log() == b"broken\n" and causes_counted(cluster) == 1, seconds=60)
        [housekeeper] = scheduler.children()
        scheduler.kill()
        until(lambda: not is_alive(housekeeper.pid))
