"""The site's own record of signals and runs."""

import json
import os
import sys
from pathlib import Path

from shop.api import signals

FILE = Path(os.environ["SITE_FOLDER"], "ledger")


def write(*entry):
    with FILE.open("a") as file:
        file.write(json.dumps(entry) + "\n")


def read(subject):
    entries = map(json.loads, FILE.read_text().split("\n")[:-1])
    return [tuple(rest) for first, *rest in entries if first == subject]


def record(signal, sender, task_result, **_):
    name = next(name for name in ("enqueued", "started", "finished") if signal is getattr(signals, f"task_{name}"))
    assert sender.__name__ == "MulliganBackend"
    assert name != "finished" or (task_result.status == "FAILED") == bool(sys.exc_info()[0])
    write(task_result.id, name, task_result.status, task_result.attempts, len(task_result.errors))
    if name != "enqueued" and task_result.args == ["break the receiver"]:
        raise RuntimeError


for each in (signals.task_enqueued, signals.task_started, signals.task_finished):
    each.connect(record)
