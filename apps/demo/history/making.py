"""Stores the made-up day, in a data folder that has no history of its own."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from apps.accounts.permissions import Actor
from apps.catalog.models import App, Definition
from apps.catalog.services import change_app
from apps.common.slots import MINUTES_KEPT, slot_of
from apps.configuration.services import policies
from apps.demo import catalog
from apps.demo.history import removal, simulation
from apps.demo.history.rows import Rows
from apps.demo.history.workloads import FASTER_RESIZE_AT, LENGTH, PROGRAMS, REPUTS_AT
from apps.failures.transitions import assign_causes
from apps.history import transitions as activity
from apps.history.models import Activity
from apps.jobs.models import Job, JobCount, State
from apps.jobs.queries.summaries import Assigned, Ended
from apps.jobs.transitions.counts import as_rows, counted_as
from apps.policies.models import Revision
from apps.policies.queries import PolicyResolver
from apps.trends.models import DemoHistory
from apps.trends.queries.depth import Place
from apps.trends.transitions import Timings
from apps.usage import transitions as usage
from apps.usage.models import Usage
from apps.webhooks.models import Webhook
from controlplane.core.parsing.units import MINUTE
from controlplane.core.policy.resolution import Policy

_CAUSES_TOGETHER = 500
_BETWEEN_SAMPLES = timedelta(seconds=5)  # as the scheduler's, with which they are averaged in the last hour


def install() -> None:
    """The demo's catalog, and the history if it can mislead nobody. Call it before the scheduler starts."""
    # Usage outlives jobs. A notification would be sent the made-up causes of failure.
    signs_of_use = (
        Job.objects,
        Usage.objects,
        Activity.objects,
        Webhook.objects,
        App.objects.filter(name__in=PROGRAMS),
    )
    with transaction.atomic():
        is_new = not any(rows.exists() for rows in signs_of_use)
        newest_edit = Revision.objects.order_by("id").values_list("id", flat=True).last() or 0
        catalog.install()
        if is_new:
            _make(catalog.demo_actor(), slot_of(timezone.now(), MINUTE), newest_edit)


def _make(actor: Actor, until: datetime, newest_edit: int) -> None:
    start = until - timedelta(seconds=LENGTH)
    _set_reputs(actor, 0, "As it was at first.")
    Revision.objects.filter(id__gt=newest_edit).update(created_at=start - timedelta(hours=1))
    first = {app.name: app.definition for app in App.objects.filter(name__in=PROGRAMS).select_related("definition")}
    Definition.objects.filter(app_name__in=PROGRAMS).update(created_at=start - timedelta(hours=1))
    before = _policies(first)
    _set_reputs(actor, 1, "One worker cannot read WebP, so let the other try.")
    latest = Revision.objects.latest("id")
    Revision.objects.filter(id=latest.pk).update(created_at=start + timedelta(seconds=REPUTS_AT))
    after = _policies(first)
    faster = change_app(actor, "demo-resize", {"env": {"THREADS": "4"}}).definition
    Definition.objects.filter(id=faster.pk).update(created_at=start + timedelta(seconds=FASTER_RESIZE_AT))

    rows, queues = Rows(start, actor.user), {app: definition.parsed.queue for app, definition in first.items()}
    for story in simulation.play(queues, lambda app, at: (before if at < REPUTS_AT else after)[app]):
        app, is_late = story.arrival.app, story.arrival.at >= FASTER_RESIZE_AT
        rows.add(story, faster if app == faster.app_name and is_late else first[app], after[app])
    rows.save()
    _roll_up(rows, until)
    DemoHistory.objects.create(until=until, last_job=rows.jobs[-1].pk, shared_rows=removal.shared_rows(until))


def _set_reputs(actor: Actor, count: int, comment: str) -> None:
    policies.change(actor, "queue:demo.media", {"values": {"retry.reput": count}, "comment": f"Demo data: {comment}"})


def _policies(definitions: dict[str, Definition]) -> dict[str, Policy]:
    resolver = PolicyResolver()
    return {app: resolver.inherited(definition.parsed.queue, app) for app, definition in definitions.items()}


def _roll_up(rows: Rows, until: datetime) -> None:
    """With the functions that the scheduler uses, so that all pages agree."""
    JobCount.objects.bulk_create(as_rows(Counter(map(counted_as, rows.jobs))))
    retried_in_vain = [task.pk for task in rows.tasks if task.state == State.FAILED and task.attempt_count > 1]
    ended = list(map(Ended.of, rows.attempts))
    activity.record(ended, retried_in_vain)
    usage.record(ended)
    failures = sorted((each for each in rows.attempts if each.decision), key=lambda each: each.ended_at or until)
    for first in range(0, len(failures), _CAUSES_TOGETHER):
        assign_causes(failures[first : first + _CAUSES_TOGETHER], until)
    timings = Timings()
    timings.note_assigned(map(Assigned.of, rows.attempts))
    timings.note_ended(ended)
    _sample_depth(rows, timings, until)
    timings.save(until)
    for model in removal.COUNTERS:
        model._default_manager.filter(span=MINUTE, slot__lt=until - MINUTES_KEPT).delete()


def _sample_depth(rows: Rows, timings: Timings, until: datetime) -> None:
    waiting: Counter[Place] = Counter()
    running: Counter[Place] = Counter()
    changes: list[tuple[Any, Counter[Place], Place, int]] = []
    waits_from = {job.pk: job.created_at for job in rows.jobs}
    for attempt in rows.attempts:
        place, own = (Place(queue, attempt.job.queue, attempt.app) for queue in (attempt.queue, attempt.job.queue))
        changes += [(waits_from[attempt.job_id], waiting, own, 1), (attempt.assigned_at, waiting, own, -1)]
        changes += [(attempt.assigned_at, running, place, 1), (attempt.ended_at, running, place, -1)]
        waits_from[attempt.job_id] = attempt.ended_at or until
    changes.sort(key=lambda change: change[0], reverse=True)
    for number in range((until - rows.start) // _BETWEEN_SAMPLES):
        now = rows.start + number * _BETWEEN_SAMPLES
        while changes and changes[-1][0] <= now:
            _, counts, place, change = changes.pop()
            counts[place] += change
        timings.note_depth(now, +waiting, +running)
