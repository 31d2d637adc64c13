"""The start of each step's result, and the end of a failed step's output."""

import json
import re
from collections.abc import Sequence
from datetime import datetime

from django.db.models import TextField
from django.db.models.functions import Cast, Left

from apps.jobs.models import Job, Task
from apps.jobs.queries import logs
from controlplane.core.failures.terminal import readable
from controlplane.core.parsing.values import storable

_CHARACTERS = 120
_TASKS = 5
_LOG_BYTES = 2000
_LOG_LINES = 4
_ESCAPE = re.compile(r"\\\\|(\\u[0-9a-f]{4})+")


def of_results(jobs: Sequence[Job]) -> dict[int, str]:
    """By job, as JSON that may be cut short. The database cuts it, since each result may take 1 MiB."""
    tasks = Task.objects.filter(job__in=jobs, index__range=(0, _TASKS - 1), result__isnull=False)
    starts = tasks.annotate(start=Left(Cast("result", TextField()), _CHARACTERS + 1))
    stored = {(job, index): start for job, index, start in starts.values_list("job", "index", "start")}
    found = {}
    for job in jobs:
        texts = [stored.get((job.pk, index)) for index in range(min(job.size, _TASKS))]
        if any(texts):
            text = ", ".join([*(text or "null" for text in texts), *["…"] * (job.size > _TASKS)])
            text = f"[{text}]" if job.behaviour.has_many_tasks else text
            found[job.pk] = _unescaped(text[:_CHARACTERS]) + "…" * (len(text) > _CHARACTERS)
    return found


def of_error_output(job: Job, now: datetime) -> str:
    """Of its latest task to fail for good. An exit code alone seldom says what went wrong."""
    if (attempt := job.attempts.filter(is_fatal=True).order_by("-id").first()) is None:
        return ""
    text = readable(b"".join(logs.excerpt(attempt, "stderr", now, tail=_LOG_BYTES)))
    return "\n".join(text.rstrip().split("\n")[-_LOG_LINES:])


def _unescaped(text: str) -> str:
    """SQLite holds JSON as ASCII."""
    return storable(_ESCAPE.sub(lambda match: json.loads(f'"{match[0]}"') if match[1] else match[0], text))
