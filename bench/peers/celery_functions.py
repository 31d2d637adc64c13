"""Celery with a Redis result backend. As a script it queues calls, or with `wait` prints each one's seconds."""

import os
import sys
import time

from celery import Celery

from bench.common import LATENCY_PAUSE
from bench.peers import functions

_URL = os.environ["BENCH_REDIS"].replace("unix://", "redis+socket://")
app = Celery("peer", broker=_URL, backend=_URL)
app.conf.update(worker_prefetch_multiplier=32, worker_enable_remote_control=False)
call = app.task(name="call")(functions.call)

if __name__ == "__main__":
    count, pause, *wait = sys.argv[1:]
    for _ in range(int(count)):
        began, result = time.monotonic(), call.delay(float(pause))
        if wait:
            result.get()
            print(time.monotonic() - began)
            time.sleep(LATENCY_PAUSE)
