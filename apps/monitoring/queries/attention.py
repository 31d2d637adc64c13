"""What an operator should look at first."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.urls import reverse

from apps.jobs.models import Job, State
from apps.jobs.queries import backlog
from apps.jobs.queries.budgets import gauges
from apps.jobs.queries.cluster import ClusterSnapshot, load_cluster
from apps.jobs.queries.counts import Counts
from apps.policies.queries import PolicyResolver
from apps.schedules.models import Schedule
from apps.webhooks.models import Webhook
from apps.workers.models import Lease, Quarantine, Worker
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling import queues
from controlplane.core.scheduling.planner import is_placeable
from controlplane.core.scheduling.waiting import why_unplaceable

_MOST_OF_A_KIND = 5
_JOBS_LOOKED_AT = 50
_NEAR = 75


class Concern(NamedTuple):
    """A problem that the overview page points out, with a link to act on it."""

    level: str
    message: str
    link: str = ""
    label: str = ""


def concerns(counts: Counts, now: datetime) -> list[Concern]:
    if not Lease.is_held(now):  # what the database says of workers is then stale
        return [Concern("error", "No scheduler is running, so nothing starts. Start one with `mulligan scheduler`.")]
    snapshot = load_cluster(now)
    kinds = (
        _queues(snapshot, counts),
        _breakers(snapshot),
        _workers(snapshot, now),
        _unplaceable(snapshot),
        _jobs(now),
        _schedules(),
        _webhooks(),
    )
    return [concern for kind in kinds for concern, _ in zip(kind, range(_MOST_OF_A_KIND), strict=False)]


def _queues(snapshot: ClusterSnapshot, counts: Counts) -> Iterator[Concern]:
    for (queue, state), count in sorted(counts.items()):
        if state == State.PENDING:
            waiting = f"{format_count(count, 'job')} waiting"
            if not any(node.offer.serves(queue) and not node.unavailable for node in snapshot.cluster.nodes):
                yield Concern("error", f"Queue {queue} has {waiting}, and no worker.", reverse("workers"), "Workers")
            elif any(branch.paused for branch in queues.path(snapshot.cluster.tree, queue)):
                yield Concern("warning", f"Queue {queue} is paused, with {waiting}.", reverse("queues"), "Queues")


def _breakers(snapshot: ClusterSnapshot) -> Iterator[Concern]:
    for queue, gate in snapshot.cluster.gates.items():
        yield Concern("error", gate.message, f"{reverse('failures')}?window=1h&queue={queue}", "See what fails")


def _workers(snapshot: ClusterSnapshot, now: datetime) -> Iterator[Concern]:
    for row in snapshot.quarantines:
        if row.state in (Quarantine.State.HELD, Quarantine.State.PROBING):
            message = f"{row.worker} is in quarantine for {row.app}. {row.evidence}"
            yield Concern("warning", message, reverse("workers"), "Evidence")
    for worker in Worker.objects.filter(presence=Worker.Presence.LOST, seen_at__gt=now - timedelta(hours=1)):
        yield Concern("warning", f"Worker {worker} is lost.", reverse("workers"), "Workers")


def _unplaceable(snapshot: ClusterSnapshot) -> Iterator[Concern]:
    for line in backlog.lines():
        if not is_placeable(line.lane, snapshot.cluster.nodes):
            code, why = why_unplaceable(line.lane, snapshot.cluster.nodes)
            if code != "no_workers":
                job = line.first.job
                yield Concern("warning", f"Job {job} cannot start. {why}", reverse("job", args=[job]), f"Job {job}")


def _jobs(now: datetime) -> Iterator[Concern]:
    resolver = PolicyResolver()
    for job in Job.objects.filter(is_troubled=True).order_by("-id")[:_JOBS_LOOKED_AT]:
        if near := [gauge for gauge in gauges(job, resolver.for_job(job), now) if (gauge.percent or 0) >= _NEAR]:
            message = f"{job} is near a limit: {near[0].reading} for {near[0].key}."
            yield Concern("warning", message, reverse("job", args=[job.pk]), f"Job {job.pk}")


def _schedules() -> Iterator[Concern]:
    for schedule in Schedule.objects.filter(is_failing=True):
        yield Concern("error", f"Schedule {schedule}: {schedule.last_note[:300]}", reverse("schedules"), "Schedules")


def _webhooks() -> Iterator[Concern]:
    for webhook in Webhook.objects.filter(enabled=True, failing_since__isnull=False):
        message = f"Deliveries to {_noun(webhook)} {webhook.pk} are failing. They are kept, and tried again."
        yield Concern("warning", message, reverse("notification", args=[webhook.pk]), "Deliveries, for admins")
    for webhook in Webhook.objects.exclude(disabled_reason=""):
        message = (
            f"{_noun(webhook).title()} {webhook.pk} is off, and new events are not kept. {webhook.disabled_reason}"
        )
        yield Concern("warning", message, reverse("notification", args=[webhook.pk]), "Deliveries, for admins")


def _noun(webhook: Webhook) -> str:
    return "webhook" if webhook.kind == Webhook.Kind.WEBHOOK else "notification"
