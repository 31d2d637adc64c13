"""An ordinary Celery app, with nothing of Mulligan in it. Its tasks and hooks keep their own ledger."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from billiard.process import current_process
from celery import Celery, Task, group, signals
from celery.exceptions import Ignore, Reject, SoftTimeLimitExceeded

app = Celery("shop", broker=os.environ["SHOP_BROKER"], backend=os.environ["SHOP_BACKEND"])
app.conf.update(json.loads(os.environ.get("SHOP_SETTINGS", "{}")))


def note(task_id, what, *details):
    with Path(os.environ["SHOP_LEDGER"]).open("a") as ledger:
        ledger.write(json.dumps([task_id, what, *details]) + "\n")


class OutOfStock(Exception):
    pass


class Noting(Task):
    def before_start(self, task_id, args, kwargs):
        note(task_id, "run", self.request.retries, os.getpid())

    def on_retry(self, exc, task_id, args, kwargs, einfo):
        note(task_id, "on_retry", type(exc).__name__)

    def on_failure(self, exc, task_id, args, kwargs, einfo):
        note(task_id, "on_failure", type(exc).__name__)

    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        note(task_id, "after_return", status)


def await_file(path):
    while not Path(path).exists():
        time.sleep(0.02)


@app.task(base=Noting)
def add(a, b):
    """Adds two numbers."""
    print(f"adding {a} and {b}")
    return a + b


@app.task(base=Noting)
def total(numbers):
    return sum(numbers)


@app.task(base=Noting)
def echo(value=None):
    return value


@app.task(base=Noting)
def wait(gate, result=None):
    await_file(gate)
    return result


@app.task(base=Noting)
def sleep(seconds):
    time.sleep(seconds)


@app.task(base=Noting)
def fail(*_, unless=None):
    if not (unless and Path(unless).exists()):
        raise OutOfStock("no tea", 3)
    return 1


@app.task(base=Noting)
def crash_before_the_chord_body(marker):
    """Its first run returns, and dies just as Celery is about to publish the body of its chord."""
    if not Path(marker).exists():
        Path(marker).touch()
        signals.before_task_publish.connect(lambda **_: os.kill(os.getpid(), signal.SIGKILL), weak=False)
    return 7


@app.task(base=Noting)
def crash():
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(base=Noting)
def leave():
    sys.exit(0)


@app.task(base=Noting, bind=True, max_retries=3)
def retry(self, times, countdown=0, seen=(), **options):
    if self.request.retries < times:
        following = {"times": times, "countdown": countdown, "seen": [*seen, self.request.retries]}
        raise self.retry((), following, ConnectionError("down"), countdown=countdown, **options)
    return seen


@app.task(base=Noting, autoretry_for=[OutOfStock], max_retries=2, default_retry_delay=0)
def autoretry():
    raise OutOfStock("no tea", 3)


@app.task(base=Noting, bind=True)
def go_on_after_retry(self):
    if not self.request.retries:
        self.retry(countdown=0, throw=False)


@app.task(base=Noting, bind=True)
def replace(self, count):
    return self.replace(group(add.s(number, number) for number in range(count)) | total.s())


@app.task(base=Noting)
def refuse(how):
    raise Ignore if how == "ignore" else Reject("not this", requeue=False)


@app.task(base=Noting, soft_time_limit=0.3)
def tidy_up_in_time():
    try:
        time.sleep(600)
    except SoftTimeLimitExceeded:
        return "tidied"


@app.task(bind=True)
def describe(self):
    request = {name: getattr(self.request, name) for name in ("id", "hostname", "headers", "delivery_info", "root_id")}
    return request | {"env": dict(os.environ), "prepared": prepared, "index": current_process().index, "argv": sys.argv}


@app.task
def errback(request, error, traceback):
    note(request.id, "errback", type(error).__name__)


@app.task
def slow_errback(request, error, traceback, gate):
    note(request.id, "slow errback")
    await_file(gate)


@app.task
def lose_the_database(request, error, traceback):
    """An errback that uses Django's connection, and leaves it broken."""
    from django.db import connection

    connection.cursor().execute("SELECT 1")
    note(request.id, "queried")
    connection.connection.close()


prepared = []


@signals.worker_init.connect
def on_worker_init(**_):
    prepared.append("worker_init")


@signals.worker_process_init.connect
def on_worker_process_init(**_):
    prepared.append("worker_process_init")


@signals.worker_ready.connect
def on_worker_ready(sender, **_):
    note(sender.hostname, "worker_ready", os.getpid())


@signals.task_failure.connect
def on_task_failure(task_id, **_):
    note(task_id, "task_failure")


@signals.task_revoked.connect
def on_task_revoked(request, expired, **_):
    note(request.id, "task_revoked", expired)
