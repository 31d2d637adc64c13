"""The Prometheus metrics."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.db.models import Count
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from apps.accounts.permissions import Access, Actor
from apps.jobs.models import State
from apps.jobs.queries import backlog, counts
from apps.jobs.queries.cluster import load_cluster
from apps.jobs.queries.demand import Load, queue_loads
from apps.monitoring.models import PASS_BUCKETS, Total
from apps.monitoring.queries.workers import workers_with_load
from apps.queues.models import Breaker
from apps.queues.queries import queue_names
from apps.webhooks.models import Delivery
from apps.workers.models import Lease
from controlplane.core.failures.counting import CountsAs
from controlplane.core.failures.retry import FINAL, Action
from controlplane.core.outcomes import Outcome

# Every series is there from the start: increase() would miss the first event of one that appears with it.
_COUNTERS: dict[str, tuple[str, str, list[str]]] = {
    "attempts": ("Attempts that have ended.", "outcome", list(Outcome)),
    "results": ("What the attempts of the queue's jobs count as, as on the pages.", "result", list(CountsAs)),
    "retries_withdrawn": ("Results that were `retried`, and were counted again as no retry ran.", "", [""]),
    "retries": ("Decisions to run a task again.", "kind", [action for action in Action if action not in FINAL]),
    "backoff_seconds": ("The waits that were decided before retries.", "", [""]),
    "scheduling_backoffs": ("Times that a job was set aside.", "", [""]),
}


class Metrics(Collector):
    """Reads every metric from the database when it is scraped. A member gets only those of their queues."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def collect(self) -> Iterator[Metric]:
        now, queues = timezone.now(), sorted(queue_names(self._actor))
        yield _gauge("scheduler_up", "Whether a scheduler leads.", [], {(): Lease.is_held(now)})
        totals = {(row.metric, row.queue, row.label): row.value for row in Total.objects.all()}
        yield from _of_queues(queues, access := self._actor.access(), now)
        yield from _of_totals(queues, totals)
        if not access.is_everything:
            return
        yield from _of_workers()
        yield _of_passes(totals)
        pending = Delivery.objects.filter(next_at__isnull=False).values_list("webhook").annotate(Count("id"))
        by_webhook = {(str(webhook),): count for webhook, count in pending}
        yield _gauge("webhook_pending", "Deliveries that wait.", ["webhook"], by_webhook)


def _gauge(name: str, meaning: str, labels: list[str], samples: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"mulligan_{name}", meaning, labels=labels)
    for values, amount in samples.items():
        family.add_metric(values, amount)
    return family


def _of_queues(queues: list[str], access: Access, now: datetime) -> Iterator[Metric]:
    totals, broken = counts.totals(access), set(Breaker.objects.values_list("queue", flat=True))
    oldest = {(queue,): 0.0 for queue in queues}
    for head in backlog.heads() + backlog.heads(parked=True):
        if access.has_queue(head.queue):
            oldest[head.queue,] = max(oldest.get((head.queue,), 0), now.timestamp() - head.due_since)
    jobs = {(queue, state): totals[queue, state] for queue in queues for state in State.values}
    own = queue_loads(load_cluster(now).cluster, now).own
    depths, running, wanted = ({(queue,): own.get(queue, Load())[at] for queue in queues} for at in range(3))
    yield _gauge("jobs", "Jobs that are kept.", ["queue", "state"], jobs)
    yield _gauge("queue_depth", "Tasks that wait, for whatever reason.", ["queue"], depths)
    yield _gauge("queue_running", "Attempts that have a slot.", ["queue"], running)
    yield _gauge("queue_slots_wanted", "Tasks that run, or that lack only a slot.", ["queue"], wanted)
    yield _gauge("queue_oldest_wait_seconds", "How long the task next in line has been due.", ["queue"], oldest)
    yield _gauge("breaker_open", "Whether the breaker is open.", ["queue"], {(q,): q in broken for q in queues})


def _of_workers() -> Iterator[Metric]:
    listed: list[Any] = list(workers_with_load())
    states = Counter(worker.state for worker in listed)
    by_state = {(state,): states[state] for state in ("online", "draining", "offline", "lost")}
    held = {(worker.name, app): 1 for worker in listed for app in worker.quarantined_apps}
    yield _gauge("workers", "Workers.", ["state"], by_state)
    yield _gauge("slots", "Slots that take work.", [], {(): sum(w.offer["slots"] for w in listed if w.is_fit)})
    yield _gauge("attempts_running", "Slots in use.", [], {(): sum(worker.running for worker in listed)})
    yield _gauge("quarantined", "1 for each app that is kept from a worker.", ["worker", "app"], held)


def _of_totals(queues: Iterable[str], totals: Mapping[tuple[str, str, str], float]) -> Iterator[Metric]:
    for name, (meaning, label, values) in _COUNTERS.items():
        family = CounterMetricFamily(f"mulligan_{name}", meaning, labels=["queue", label] if label else ["queue"])
        for queue in queues:
            for value in values:
                family.add_metric([queue, value], totals.get((name, queue, value), 0))
        yield family


def _of_passes(totals: Mapping[tuple[str, str, str], float]) -> Metric:
    passes = accumulate(totals.get(("passes", "", str(bound)), 0) for bound in PASS_BUCKETS)
    return HistogramMetricFamily(
        "mulligan_scheduler_pass_seconds",
        "How long the scheduler's passes take.",
        list(zip(map(floatToGoString, PASS_BUCKETS), passes, strict=True)),
        totals.get(("pass_seconds", "", ""), 0),
    )
