"""The project's own caller. `send` publishes the flows on its input, and `get` prints what `.get()` does for ids."""

import json
import os
import sys

from celery import chain, chord
from celery.exceptions import TimeoutError as NotReady
from shop import app, count, errback


def signature(step):
    return count.s(**step["kwargs"]).set(task_id=step["id"], **step["options"]).on_error(errback.s())


def send():
    for flow in map(json.loads, sys.stdin):
        *first, last = map(signature, flow["steps"])
        (chord(first, last) if flow["is_chord"] else chain(*first, last) if first else last).apply_async()


def get(task_id):
    try:
        return app.AsyncResult(task_id).get(timeout=0.05)
    except NotReady:
        return None
    except Exception as error:
        return type(error).__name__


if sys.argv[1] == "send":
    send()
else:
    json.dump({task_id: get(task_id) for task_id in json.load(sys.stdin)}, sys.stdout)
sys.stdout.flush()
os._exit(0)  # at a normal exit, each result would try to unsubscribe after Python's modules are gone
