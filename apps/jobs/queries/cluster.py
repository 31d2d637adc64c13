"""The workers and queues as they stand, in the form that the planner and the waiting reasons take."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec
from django.db.models import Count, Q, prefetch_related_objects

from apps.common.lookups import in_subtree
from apps.jobs.models import Attempt
from apps.jobs.models.kinds import BEHAVIOURS
from apps.jobs.sql.cluster import read_cluster
from apps.policies.queries import PolicyResolver
from apps.queues.models import Breaker, Queue
from apps.workers.models import Quarantine, Worker
from controlplane.core.parsing import names, units
from controlplane.core.scheduling.app_rates import AppRates
from controlplane.core.scheduling.breaker import BreakerLimit
from controlplane.core.scheduling.drivers import Driver
from controlplane.core.scheduling.fleet import Hold, Node
from controlplane.core.scheduling.group_requests import Occupant
from controlplane.core.scheduling.lanes import DRIVER
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.planner import Cluster
from controlplane.core.scheduling.queues import QueueState, RateWindow

Windows = dict[str, RateWindow]


@dataclass(frozen=True, slots=True)
class ClusterSnapshot:
    """The workers, queues and running attempts at one moment."""

    cluster: Cluster
    workers: dict[str, Worker]  # those online
    windows: Windows
    has_withheld: bool
    quarantines: list[Quarantine]
    breakers: list[Breaker]
    ahead: dict[str, set[tuple[str, str]]]  # by worker: the queues and apps of what it may not have started yet
    has_scheduler: bool
    limited: Counter[str]  # by worker: its live attempts of apps that have a rate limit


def load_cluster(
    now: datetime, windows: Windows | None = None, rates: AppRates | None = None, resolver: PolicyResolver | None = None
) -> ClusterSnapshot:
    """`windows` and `rates`, from an earlier snapshot and kept up to date, spare a count of the recent starts."""
    live, online, quarantines, queues, breakers, leases, app_limits = read_cluster()
    workers = {worker.name: worker for worker in online}
    offers = {name: worker.parsed_offer for name, worker in workers.items()}
    free = {name: offer.room() for name, offer in offers.items()}
    by_queue: Counter[str] = Counter()
    ahead: dict[str, set[tuple[str, str]]] = {}
    limited: Counter[str] = Counter()
    for (worker, queue, cpus, memory, gpus, app, may_be_queued, _), count in Counter(row[2:] for row in live).items():
        by_queue.update(dict.fromkeys(names.lineage(queue), count))
        if app in app_limits:
            limited[worker] += count
        if may_be_queued:
            ahead.setdefault(worker, set()).add((queue, app))
        if worker in free:
            free[worker] = free[worker].less(cpus, memory, msgspec.json.decode(gpus), count)
    by_job = Counter(row[0] for row in live if row[1] != DRIVER)
    drivers = [Driver(*row[2:4]) for row in live if row[1] == DRIVER]
    if quarantines:
        prefetch_related_objects(quarantines, "worker")
    rules = (resolver or PolicyResolver()).sandbox_rules
    nodes = [
        Node(
            name,
            offers[name],
            free[name],
            worker.why_unavailable(now),
            msgspec.convert(worker.hold, Hold | None),
            worker.is_fit,
            frozenset(row.app for row in quarantines if row.worker_id == worker.pk),
            barred_by=rules if rules.layers and not offers[name].sandbox else None,
        )
        for name, worker in sorted(workers.items())
    ]

    tree, current_windows = {}, {}
    for row in queues:
        rate = units.rate(row.rate_limit) if row.rate_limit else None
        if rate:
            known = (windows or {}).get(row.name)
            current_windows[row.name] = (
                known if known and known.rate == rate else _window(in_subtree(row.name), rate, now)
            )
        tree[row.name] = QueueState(
            row.name,
            paused=row.state == Queue.State.PAUSED,
            weight=row.weight,
            fair=row.ordering == Queue.Ordering.FAIR,
            max_running=row.max_running,
            rate=rate,
            running=by_queue[row.name],
            started=current_windows[row.name].count(now.timestamp()) if rate else 0,
        )
    gates = {row.queue_id: _gate(row, now) for row in breakers}
    app_rates = AppRates(app_limits, now.timestamp(), lambda app, rate: _window(Q(app=app), rate, now), rates)
    cluster = Cluster(nodes, tree, by_job, drivers, gates=gates, app_rates=app_rates)
    has_withheld, is_led = any(row[-1] for row in live), any(row.lasts(now) for row in leases)
    return ClusterSnapshot(
        cluster, workers, current_windows, has_withheld, quarantines, breakers, ahead, is_led, limited
    )


def _gate(breaker: Breaker, now: datetime) -> BreakerLimit:
    """The first attempt is a probe, which the planner does not choose."""
    on_trial = Attempt.objects.filter(ended_at=None, queue=breaker.queue_id, id__gt=breaker.trials_after)
    return BreakerLimit(breaker.allowed - on_trial.count() if breaker.allowed > 1 else 0, breaker.message(now))


def with_occupants(cluster: Cluster) -> Cluster:
    columns = ("worker", "queue", "cpus", "memory", "gpus", "assigned_at", "task_index", "job__kind")
    occupants = []
    for worker, queue, cpus, memory, gpus, at, index, kind in Attempt.objects.filter(ended_at=None).values_list(
        *columns
    ):
        may_stay = BEHAVIOURS[kind].runs_until_stopped or (index == DRIVER and not BEHAVIOURS[kind].runs_together)
        occupants.append(
            Occupant(worker, queue, Needs(cpus=cpus, memory=memory, gpus=len(gpus)), at.timestamp(), may_stay)
        )
    return replace(cluster, occupants=occupants)


def _window(whose: Q, rate: units.Rate, now: datetime) -> RateWindow:
    recent = Attempt.objects.filter(whose, assigned_at__gt=now - timedelta(seconds=rate.period))
    starts = recent.values_list("assigned_at").annotate(Count("id")).order_by("-assigned_at")[: rate.starts]
    window = RateWindow(rate)
    window.add((at.timestamp(), count) for at, count in reversed(list(starts)))
    return window
