"""What a task's own code says, its progress and its exception, in a form that any database can store."""

import math

import msgspec

from apps.jobs.models import Attempt
from controlplane.core.outcomes import Raised, class_name
from controlplane.core.parsing import names
from controlplane.core.parsing.units import LONGEST
from controlplane.core.parsing.values import storable
from controlplane.wire.messages import WorkDone

EXCEPTION_FIELDS = ("exception", "exception_name", "traceback")

_LONGEST_NAME = 300
_LONGEST_PROGRESS_MESSAGE = 200
_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 16 * 1024
_MOST_CLASSES = 50


def set_progress(attempt: Attempt, work: WorkDone | None, serial: int) -> bool:
    """Returns whether it is news. A worker numbers its reports, which may arrive twice or late."""
    if work is None or not all(0 <= amount < math.inf for amount in (work.done, work.total or 0)):
        return False
    if attempt.progress and attempt.progress["serial"] >= serial:
        return False
    attempt.progress = {
        "done": _plain(work.done),
        "total": None if work.total is None else _plain(work.total),
        "message": storable(work.message[:_LONGEST_PROGRESS_MESSAGE]),
        "serial": serial,
    }
    return True


def _plain(amount: float) -> float:
    return int(amount) if amount == int(amount) and amount < 2**53 else amount


def set_exception(attempt: Attempt, raised: Raised) -> None:
    classes = [storable(path[-_LONGEST_NAME:]) for path in raised.classes[:_MOST_CLASSES]] or ["Exception"]
    after = None if raised.after is None or math.isnan(raised.after) else min(max(0, raised.after), LONGEST)
    message, place = storable(raised.message[:_LONGEST_MESSAGE]), storable(raised.place[-_LONGEST_NAME:])
    queue = raised.queue and names.queue_for(raised.queue)
    attempt.exception = msgspec.to_builtins(Raised(classes, message, "", place, raised.action, after, queue))
    attempt.exception_name = class_name(classes[0])
    attempt.traceback = storable(raised.traceback[-_LONGEST_TRACEBACK:])
