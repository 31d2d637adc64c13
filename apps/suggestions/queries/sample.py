"""Reads a bounded sample of one workload's attempts, spread evenly over the window."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby
from math import ceil
from statistics import fmean
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Q, QuerySet

from apps.jobs.models import Attempt, Job, Task
from apps.jobs.models.kinds import BEHAVIOURS
from apps.suggestions.queries.volumes import Volumes
from controlplane.core.policy.resolution import Layer
from controlplane.core.scheduling.lanes import DRIVER
from controlplane.core.suggestions import sampling
from controlplane.core.suggestions.history import FailingTask, History, Run, Step
from controlplane.core.suggestions.placement import Workload

_MOST_ROWS = 2000  # of one query
_MOST_PASSED = 20_000  # index entries, with those of other workloads
_MOST_ARRAYS = 40
_BUSY = 0.5  # of a cpu
_OWN_KEYS = ("retry.", "backoff.", "limits.", "attempt.timeout")
_OF_STEPS = ("id", "job", "task", "task_index", "started_at", "ended_at", "outcome", "cause", "decision")
_RETRIED_ALONE = [kind for kind, does in BEHAVIOURS.items() if not (does.runs_until_stopped or does.runs_together)]


class Sample(NamedTuple):
    history: History
    own: Layer  # the policy that most of its jobs bring with them
    attempts: Mapping[int, int]  # the id of one with each cause


class _Job(NamedTuple):
    pk: int
    size: int
    kind: str
    policy: dict[str, Any]


def read_sample(workload: Workload, volumes: Volumes) -> Sample:
    now, jobs = volumes.window.now, _jobs(workload, volumes)
    policies = Counter(json.dumps(_relevant(job.policy), sort_keys=True) if job.policy else "{}" for job in jobs)
    own = json.loads(max(policies, key=policies.__getitem__, default="{}"))
    first_failures, share = _first_failures(workload, volumes)
    tasks, attempts = _failing_tasks(first_failures, workload, own)
    has_services = any(BEHAVIOURS[job.kind].runs_until_stopped for job in jobs)
    # A job with a timeout of its own is not reached by another.
    runs = _runs([job for job in jobs if job.policy.get("attempt.timeout", 0) == own.get("attempt.timeout", 0)], now)
    share *= len(tasks) / len(first_failures) if tasks else 1
    return Sample(History(now.timestamp(), tasks, runs, share, has_services), Layer("job:0", own), attempts)


def _relevant(policy: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in policy.items() if key.startswith(_OWN_KEYS)}


def _spread(rows: QuerySet[Any], wanted: Q, time: str, since: datetime, share: float) -> tuple[QuerySet[Any], float]:
    """The wanted rows among a share of the table's ids since then, and what that share is exactly."""
    ids = rows.values_list("id", flat=True)
    before = ids.filter(**{f"{time}__lt": since}).order_by(time).last()
    first, last = before + 1 if before else ids.order_by("id").first() or 1, ids.order_by("id").last() or 0
    if first > last:
        return rows.none(), 1
    ranges = sampling.stretches(first, last, share)
    # SQLite looks each range up in an index only if the rest of the condition is repeated beside it.
    beside, outside = (wanted, Q()) if connection.vendor == "sqlite" else (Q(), wanted)
    spread = Q(*(Q(id__range=each) & beside for each in ranges), _connector=Q.OR)
    return rows.filter(spread, outside), sampling.covered(ranges, first, last)


def _jobs(workload: Workload, volumes: Volumes) -> list[_Job]:
    attempts, passed = volumes[workload].attempts, volumes.indexed_with(workload).attempts
    share = min(sampling.RUNS_READ / max(1, attempts), _MOST_PASSED / max(1, passed))
    if share < 1:  # arrays have many attempts to a job
        # A range and this order leave PostgreSQL only the index of apps.
        newest = Job.objects.filter(app__gte=workload.app, app__lte=workload.app).order_by("-app_id", "-id")
        share *= max(1, fmean([*newest.values_list("size", flat=True)[:100]] or [1]))
    found, _ = _spread(Job.objects.all(), Q(**workload._asdict()), "created_at", volumes.window.start, share)
    return sorted(map(_Job._make, found.values_list("id", "size", "kind", "policy")[:_MOST_ROWS]))


def _runs(jobs: Sequence[_Job], now: datetime) -> list[Run]:
    arrays = [job for job in jobs if job.size > 1]
    arrays = arrays[:: -ceil(len(arrays) / _MOST_ARRAYS) or 1]
    stride = ceil(sum(job.size for job in arrays) / sampling.RUNS_READ)
    of_arrays = (Q(job=job.pk, index__in=[DRIVER, *range(job.pk % stride, job.size, stride)]) for job in arrays)
    conditions = [Q(job__in=[job.pk for job in jobs if job.size <= 1])]
    conditions += [Q(task__in=Task.objects.filter(Q(*of_arrays, _connector=Q.OR)))] if arrays else []
    columns = ("job", "started_at", "ended_at", "outcome", "number", "cpu_seconds")
    runs = []
    for condition in conditions:
        rows = Attempt.objects.filter(condition).values_list(*columns)[:_MOST_ROWS]
        for job, started, ended, outcome, number, cpu in rows:
            if started:
                took = ((ended or now) - started).total_seconds()
                runs.append(Run(job, started.timestamp(), took, outcome, number == 1, (cpu or 0) > _BUSY * took))
    return runs


def _first_failures(workload: Workload, volumes: Volumes) -> tuple[list[int], float]:
    """Tasks are chosen by their first attempt. By any attempt, those that fail longest would be chosen most."""
    if not (failures := volumes[workload].failures):
        return [], 1
    share = min(sampling.FAILURES_READ / failures, _MOST_PASSED / volumes.indexed_with(workload).failures)
    failed = Q(**workload._asdict(), decision__isnull=False)
    found, share = _spread(Attempt.objects.all(), failed, "assigned_at", volumes.window.start, share)
    # In an order that no index gives, or PostgreSQL may walk all failures in the hope of reaching the limit early.
    rows = found.order_by("-started_at").values_list("task", "number")[:_MOST_ROWS]
    return [task for task, number in rows if number == 1][: sampling.FAILURES_READ], share


def _failing_tasks(
    ids: Sequence[int], workload: Workload, own: Mapping[str, Any]
) -> tuple[list[FailingTask], dict[int, int]]:
    found = Attempt.objects.filter(task__in=ids, round=0).order_by("-task_id", "-number")
    rows: list[Any] = list(found.values_list(*_OF_STEPS, named=True)[:_MOST_ROWS])
    # Not joined, since PostgreSQL may then read the whole table.
    jobs = Job.objects.filter(id__in={row.job for row in rows}).values_list("id", "app", "kind", "policy")
    policies = {job: policy for job, app, kind, policy in jobs if app == workload.app and kind in _RETRIED_ALONE}
    by_task = [list(latest_first) for _, latest_first in groupby(rows, lambda row: row.task)]
    tasks: list[FailingTask] = []
    attempts: dict[int, int] = {}
    for latest_first in by_task[:-1] if len(rows) == _MOST_ROWS else by_task:
        row, steps = latest_first[0], [_step(each) for each in reversed(latest_first) if each.ended_at]
        if row.job in policies and row.task_index != DRIVER and steps:
            tasks.append(FailingTask(row.job, steps, _relevant(policies[row.job]) == own))
            # A task's first with each cause, since a Celery task's last one no longer asks for a retry.
            attempts = {each.cause: each.id for each in latest_first if each.cause} | attempts
    return tasks, attempts


def _step(row: Any) -> Step:
    took, decision = (row.ended_at - (row.started_at or row.ended_at)).total_seconds(), row.decision
    ran = row.ended_at.timestamp(), took, row.outcome, row.cause
    # A retry that its job's end overruled was not tried, so the task's end says nothing about retries.
    if not decision or "overruled" in decision:
        return Step(*ran)
    return Step(*ran, decision["action"], decision["delay"], decision.get("policy") or {})
