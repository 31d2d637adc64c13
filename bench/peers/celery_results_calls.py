"""Calls an empty task with django-celery-results, and prints the seconds until each result."""

import sys
import time

from bench.common import LATENCY_PAUSE
from bench.peers.celery_app import empty

for _ in range(int(sys.argv[1])):
    began = time.monotonic()
    empty.delay(0).get(interval=0.002)  # by default it asks the database twice a second
    print(time.monotonic() - began)
    time.sleep(LATENCY_PAUSE)
