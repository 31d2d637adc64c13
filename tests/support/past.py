"""Stores days of a simulated workload as the rows that its jobs would have left.

For a cluster's database: python -m tests.support.past [QUEUE_AND_APP WORKLOAD SIZE]...
"""

import sys
import uuid
from collections import Counter
from datetime import timedelta

if __name__ == "__main__":
    import django

    django.setup()

from django.db import transaction
from django.utils import timezone

from apps.catalog.models import App
from apps.failures.transitions import assign_causes
from apps.history import transitions as activity
from apps.jobs.models import Attempt, Job, JobCount, LogChunk, Task
from apps.jobs.queries.summaries import Ended
from apps.jobs.transitions.counts import as_rows, counted_as
from apps.policies.queries import PolicyResolver
from bench.suggestions import simulation
from bench.suggestions.workloads import WORKLOADS
from controlplane.core.policy.resolution import Layer

BAD_INPUT, FLAKY, HANGS = "15% of inputs are bad", "30% of attempts fail", "1.5% of attempts hang"
THROTTLED, BROKEN_WORKER = "throttled for 5 to 15 s", "one worker of four is broken"
HEALTHY, LONG_TAIL = "3% of attempts fail", "run times have a long tail"
BY_NAME = {workload.name: workload for workload in WORKLOADS}

_SAID = {1: b"connection reset\n", 2: b"bad <b>row</b> 17\n"}
_ENDS_BEFORE = timedelta(days=1.2)  # out of the way of what other tests look for in the last day


@transaction.atomic
def store(queue, app, name, size, own_policy=None):
    """It runs under the policy that is in force for that queue and app. Returns the jobs' ids."""
    now, definition = timezone.now(), App.objects.get(name=app).definition
    policy = PolicyResolver().inherited(queue, app).under(Layer("job:1", own_policy or {}))
    start = now - timedelta(seconds=simulation.WEEK)
    played = simulation.simulate(BY_NAME[name], policy, size, seed=1)
    jobs, tasks, attempts = [], [], []
    for runs, steps, _ in played:
        if (ended := start + timedelta(seconds=steps[-1].ended)) > now - _ENDS_BEFORE:
            continue
        state = "succeeded" if steps[-1].is_success else "failed" if steps[-1].action else "cancelled"
        job = Job(app_id=app, definition=definition, queue=queue, policy=own_policy or {}, made=1, state=state)
        job.created_at, job.ended_at, job.counts = start + timedelta(seconds=runs[0].started), ended, {state: 1}
        jobs.append(job)
        tasks.append(task := Task(job=job, state=state, queue=queue, app=app, attempt_count=len(steps)))
        attempts += [_attempt(task, number, step, start) for number, step in enumerate(steps, start=1)]
    for model, rows in ((Job, jobs), (Task, tasks), (Attempt, attempts)):
        model.objects.bulk_create(rows)
    failures = [attempt for attempt in attempts if attempt.decision]
    LogChunk.objects.bulk_create(
        LogChunk(attempt=attempt, stream="stderr", start=0, end=len(said), data=said)
        for attempt in failures
        if (said := _SAID.get(attempt.exit_code))
    )
    JobCount.objects.bulk_create(as_rows(Counter(map(counted_as, jobs))))
    activity.record(map(Ended.of, attempts), [])
    assign_causes(failures, now)
    return [job.pk for job in jobs]


def _attempt(task, number, step, start):
    began, ended = (start + timedelta(seconds=at) for at in (step.ended - step.took, step.ended))
    decision = {"action": step.action, "delay": step.delay, "ceiling": step.delay, "policy": dict(step.used)}
    return Attempt(
        job=task.job,
        task=task,
        task_index=0,
        number=number,
        queue=task.queue,
        app=task.app,
        worker="past",
        incarnation=uuid.uuid4().hex,
        assignment=1,
        terms={"timeout": None, "log_limit": None},
        assigned_at=began,
        started_at=began,
        ended_at=ended,
        outcome=step.outcome,
        exit_code=step.cause,
        stdout_size=0,
        stderr_size=len(_SAID.get(step.cause, b"")),
        decision=decision | {"queue": task.queue, "reason": "Simulated.", "rule": None} if step.action else None,
    )


if __name__ == "__main__":
    for own, workload, count in zip(sys.argv[1::3], sys.argv[2::3], sys.argv[3::3], strict=True):
        store(own, own, workload, int(count))
