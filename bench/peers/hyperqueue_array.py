"""Prints how many tasks of /bin/true HyperQueue runs in a second. PyPI has its Python API, and no `hq` command."""

import os
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

from bench.common import JOBS, TRUE, stamping, stamps_in

stamps, job = Path(os.environ["BENCH_STAMPS"]), Job()
# The first and the last task note the time, since the client learns of the end only by polling.
for argv, priority in ((stamping(stamps), 2), *[(TRUE, 1)] * (JOBS - 2), (stamping(stamps), 0)):
    job.program(argv, stdout=None, stderr=None, priority=priority)
with LocalCluster(str(stamps.parent / "server")) as cluster:
    submitted = (client := cluster.client()).submit(job)
    for _ in range(2):
        cluster.start_worker(WorkerConfig(cores=4))
    client.wait_for_jobs([submitted])
first, last = stamps_in(stamps)
print(JOBS / (last - first))
