"""The work that each queue has, counted in tasks: one job may stand for a million."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, F, IntegerField, Q, QuerySet, Sum
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from apps.catalog.models import App
from apps.jobs.models import WAITING, Attempt, Job, JobCount, JobKind, Task
from apps.jobs.queries import backlog
from apps.jobs.queries.stats import due_with
from apps.policies.queries import PolicyResolver
from controlplane.core.parsing import names, units
from controlplane.core.scheduling.demand import DueTasks, startable
from controlplane.core.scheduling.planner import Cluster


class Load(NamedTuple):
    tasks_waiting: int = 0  # for whatever reason
    tasks_running: int = 0
    slots_wanted: int = 0  # those that run, and those that lack only a slot


@dataclass(frozen=True, slots=True)
class QueueLoads:
    own: dict[str, Load]  # without child queues
    with_children: dict[str, Load]


def queue_loads(cluster: Cluster, now: datetime) -> QueueLoads:
    limited = App.objects.filter(rate_limit__isnull=False).values_list("name", "rate_limit")
    due = startable(_due(now), cluster, {app: units.rate(rate) for app, rate in limited})
    live = Attempt.objects.filter(ended_at=None)
    sent, running = (Counter(dict(rows.values_list("queue").annotate(Count("id")))) for rows in (live, with_a_slot()))
    waiting: Counter[str] = Counter()
    for (queue, _), count in waiting_tasks().items():
        waiting[queue] += count
    own = {name: Load(waiting[name], running[name], sent[name] + due[name]) for name in {*waiting, *sent, *due}}
    summed: dict[str, Load] = {}
    for queue, load in own.items():
        for level in names.lineage(queue):
            summed[level] = Load(*map(sum, zip(load, summed.get(level, Load()), strict=True)))
    return QueueLoads(own, summed)


def with_a_slot() -> QuerySet[Attempt]:
    return Attempt.objects.filter(ended_at=None).exclude(is_ahead=True, started_at=None)


def _with_many_tasks() -> QuerySet[Job]:
    return Job.objects.filter(size__gt=1, ended_at=None)


def waiting_tasks() -> Counter[tuple[str, str]]:
    """By their jobs' first queue and app. The stored totals count each waiting job as one."""
    totals = JobCount.objects.filter(state__in=WAITING).values_list("queue", "app").annotate(Sum("change"))
    found = Counter({(queue, app): count for queue, app, count in totals})
    tasks = [Sum(Cast(KT(f"counts__{state}"), IntegerField()), default=0) for state in WAITING]
    sums = {"pending": tasks[0], "backoff": tasks[1], "jobs": Count("id", filter=Q(state__in=WAITING))}
    for queue, app, pending, backoff, jobs in _with_many_tasks().values_list("queue", "app").annotate(**sums):
        found[queue, app] += pending + backoff - jobs
    return +found


def _due(now: datetime) -> Iterator[DueTasks]:
    in_lanes = Task.objects.filter(lane__isnull=False).values_list("parked", "lane")
    rows: Counter[str | None] = Counter()
    for _, key, count in in_lanes.annotate(count=Count("*")):  # from the index alone
        rows[key] += count
    arrays, resolver = _with_many_tasks().filter(kind=JobKind.ARRAY), PolicyResolver()
    next_rows = Task.objects.filter(job__in=arrays, index=F("job__made") - 1, attempt_count=0, lane__isnull=False)
    for task in next_rows.select_related("job").defer("own_params", "job__params"):
        job, rows[task.lane] = task.job, rows[task.lane] - 1
        count = 1 + due_with(task, resolver.for_job(job), now)
        yield DueTasks(task.queue, task.app, count, 1, job.pk, 0 if job.is_capped else job.max_running)
    for line in backlog.lines() + backlog.lines(parked=True):
        lane, count = line.lane, max(0, rows.pop(line.lane.key, 0))
        most = line.first.most_running if lane.job else None
        yield DueTasks(lane.queue, lane.app, count * (1 + lane.company), 1 + lane.company, lane.job, most)
