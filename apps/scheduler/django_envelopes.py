"""What a Django task's process is told of its job, to make a TaskResult of. The fields are those of the REST API."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from apps.jobs.models import Attempt

_TRACEBACKS_SENT = 10  # each may be long, and a task may be retried without end


def django_envelopes(attempts: Sequence[Attempt]) -> dict[int, str]:
    """By attempt. Only retries cost queries."""
    earlier = defaultdict[int, list[Attempt]](list)
    if retried := [attempt.task_id for attempt in attempts if attempt.number > 1]:
        for ended in Attempt.objects.filter(task__in=retried, ended_at__isnull=False).order_by("number"):
            earlier[ended.task_id].append(ended)
    latest = [ended.pk for own in earlier.values() for ended in own[-_TRACEBACKS_SENT:] if ended.exception]
    tracebacks = dict(Attempt.objects.filter(id__in=latest).values_list("id", "traceback")) if latest else {}
    return {attempt.pk: _envelope(attempt, earlier[attempt.task_id], tracebacks) for attempt in attempts}


def _envelope(attempt: Attempt, earlier: list[Attempt], tracebacks: dict[int, str]) -> str:
    job = attempt.task.job
    told = {name: getattr(job, name) for name in ("id", "queue", "priority", "tags", "created_at", "not_before")}
    attempts = [_told(each, tracebacks.get(each.pk, "")) for each in (*earlier, attempt)]
    return json.dumps({"job": told | {"state": "running"}, "attempts": attempts}, default=lambda at: at.isoformat())


def _told(attempt: Attempt, traceback: str) -> dict[str, Any]:
    told = {
        name: getattr(attempt, name) for name in ("number", "worker", "started_at", "exit_code", "signal", "detail")
    }
    raised = attempt.raised and {"class": attempt.raised.classes[0], "traceback": traceback}
    return told | {"outcome": attempt.outcome or None, "exception": raised}
