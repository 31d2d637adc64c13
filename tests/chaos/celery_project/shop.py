"""The Celery project that the fault harness runs. Its tasks keep their own ledger, and it knows nothing of faults."""

import os
import signal
import time
from pathlib import Path

from celery import Celery, Task, signals

app = Celery("shop", broker=os.environ["SHOP_REDIS"], backend=os.environ["SHOP_REDIS"])
app.conf.broker_transport_options = {"visibility_timeout": 2}
FOLDER, WORKER = Path(os.environ["SHOP_FOLDER"]), os.environ.get("SHOP_WORKER", "")


class Declined(Exception):
    pass


def attempt():
    return int(os.environ.get("MULLIGAN_ATTEMPT", "0"))


def note(word, task_id):
    with (FOLDER / "shop-ledger").open("a") as ledger:
        ledger.write(f"{word} {task_id} {attempt()} {WORKER} {time.monotonic()}\n")


@signals.worker_ready.connect
def note_intake_process(**_):
    (FOLDER / f"intake-{WORKER}").write_text(str(os.getpid()))


class Noted(Task):
    def before_start(self, task_id, args, kwargs):
        note("start", task_id)

    def on_success(self, retval, task_id, args, kwargs):
        note("on_success", task_id)
        time.sleep(0.05)  # Celery has gone on with its chain or chord, and Mulligan does not know yet

    def on_failure(self, exc, task_id, args, kwargs, einfo):
        note("on_failure", task_id)


@app.task(base=Noted, bind=True, max_retries=3)
def count(self, before=0, *, seconds=0, retries=0, raises=0, crashes=0):
    """One more than what came before it. `raises` and `crashes` are numbers of attempts."""
    time.sleep(seconds)
    if self.request.retries < retries:
        raise self.retry(exc=Declined("busy") if self.request.retries else None, countdown=0.05)
    if attempt() <= crashes:
        os.kill(os.getpid(), signal.SIGKILL)
    if attempt() <= raises:
        raise Declined(self.request.id)
    note("success", self.request.id)
    return 1 + (sum(before) if isinstance(before, list) else before)


@app.task
def errback(request, exc, traceback):
    note("errback", request.id)
    time.sleep(0.1)  # so that some faults strike while a failure is being announced
