"""Queues the peers' work: python -m bench.peers.submit celery|procrastinate COUNT PAUSE ARGV...

It prints the time just before each call.
"""

import sys
import time

peer, count, pause, *argv = sys.argv[1:]
times = []
if peer == "procrastinate":
    from bench.peers.procrastinate_app import app, run

    with app.open():
        run.batch_defer(*[{"argv": argv}] * int(count))
else:
    from bench.peers.celery_app import run

    for _ in range(int(count)):
        times.append(time.time())
        run.delay(argv)
        if float(pause):
            time.sleep(float(pause))
print(*times)
