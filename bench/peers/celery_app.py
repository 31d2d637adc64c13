"""Celery with no record of anything or, with Django's settings named, with django-celery-results.

As a script, with a count and a pause, it puts empty tasks in the queue `held`.
"""

import os
import sys

from celery import Celery

from bench.peers import work

app = Celery("peer", broker=os.environ["BENCH_REDIS"].replace("unix://", "redis+socket://"))
app.conf.update(worker_prefetch_multiplier=32, worker_enable_remote_control=False)
if "DJANGO_SETTINGS_MODULE" in os.environ:
    import django

    django.setup()
    app.conf.update(result_backend="django-db", task_track_started=True)
    app.conf.update(CELERY_DB_REUSE_MAX=int(os.environ.get("BENCH_DB_REUSE_MAX", "0")))
else:
    app.conf.update(task_ignore_result=True)

run = app.task(name="run")(work.run)
empty = app.task(name="empty")(work.empty)

if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        empty.apply_async([float(sys.argv[2])], queue="held")
