"""What an operator should look at first."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.urls import reverse

from apps.accounts.permissions import Access, Actor
from apps.jobs.models import Job, State
from apps.jobs.queries import backlog
from apps.jobs.queries.budgets import gauges
from apps.jobs.queries.cluster import ClusterSnapshot, load_cluster
from apps.jobs.queries.counts import Counts, jobs_within
from apps.monitoring.queries.workers import quarantines_as_seen, visible_workers
from apps.policies.queries import PolicyResolver
from apps.schedules.queries import visible_schedules
from apps.webhooks.models import Webhook
from apps.workers.models import Lease, Quarantine, Worker
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling import queues
from controlplane.core.scheduling.planner import is_placeable
from controlplane.core.scheduling.waiting import as_seen, why_unplaceable

_MOST_OF_A_KIND = 5
_JOBS_LOOKED_AT = 50
_NEAR = 75


class Concern(NamedTuple):
    """A problem that the overview page points out, with a link to act on it."""

    level: str
    message: str
    link: str = ""
    label: str = ""


def concerns(actor: Actor, counts: Counts, now: datetime) -> list[Concern]:
    """`counts` are those that the actor may see."""
    if not Lease.is_held(now):  # what the database says of workers is then stale
        return [Concern("error", "No scheduler is running, so nothing starts. Start one with `mulligan scheduler`.")]
    snapshot, access = load_cluster(now), actor.access()
    kinds = (
        _queues(snapshot, counts),
        _breakers(snapshot, access),
        _workers(snapshot, now, access),
        _unplaceable(snapshot, access),
        _jobs(now, access),
        _schedules(actor),
        _webhooks() if access.is_everything else (),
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


def _breakers(snapshot: ClusterSnapshot, access: Access) -> Iterator[Concern]:
    for queue, gate in snapshot.cluster.gates.items():
        if access.has_queue(queue):
            yield Concern("error", gate.message, f"{reverse('failures')}?window=1h&queue={queue}", "See what fails")


def _workers(snapshot: ClusterSnapshot, now: datetime, access: Access) -> Iterator[Concern]:
    workers = visible_workers(access).prefetch_related(None).values("id")
    known = {row["id"] for row in workers} if snapshot.quarantines else ()
    for row in quarantines_as_seen([row for row in snapshot.quarantines if row.worker_id in known], access):
        if row.state in (Quarantine.State.HELD, Quarantine.State.PROBING):
            message = f"{row.worker} is in quarantine for {row.app}. {row.evidence}"
            yield Concern("warning", message, reverse("workers"), "Evidence")
    lost = Worker.objects.filter(presence=Worker.Presence.LOST, seen_at__gt=now - timedelta(hours=1))
    for worker in lost.filter(id__in=workers):
        yield Concern("warning", f"Worker {worker} is lost.", reverse("workers"), "Workers")


def _unplaceable(snapshot: ClusterSnapshot, access: Access) -> Iterator[Concern]:
    nodes = snapshot.cluster.nodes
    stuck = {line.first.job: line.lane for line in backlog.lines() if not is_placeable(line.lane, nodes)}
    for job in Job.objects.filter(access.rows(), id__in=stuck).order_by("id").values_list("id", flat=True):
        code, why = why_unplaceable(stuck[job], as_seen(nodes, stuck[job], access.has_queue))
        if code != "no_workers":
            yield Concern("warning", f"Job {job} cannot start. {why}", reverse("job", args=[job]), f"Job {job}")


def _jobs(now: datetime, access: Access) -> Iterator[Concern]:
    resolver = PolicyResolver()
    for job in Job.objects.filter(jobs_within(access), is_troubled=True).order_by("-id")[:_JOBS_LOOKED_AT]:
        if near := [gauge for gauge in gauges(job, resolver.for_job(job), now) if (gauge.percent or 0) >= _NEAR]:
            message = f"{job} is near a limit: {near[0].reading} for {near[0].key}."
            yield Concern("warning", message, reverse("job", args=[job.pk]), f"Job {job.pk}")


def _schedules(actor: Actor) -> Iterator[Concern]:
    for schedule in visible_schedules(actor).filter(is_failing=True):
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
