"""From the messages of a Celery broker to jobs. A worker asks for this, so no role is checked."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from apps.catalog.models import App
from apps.catalog.services import apps_for_tasks, task_spec
from apps.jobs.models import Job, JobEnd, Revocation, State
from apps.jobs.models.jobs import UNREADABLE
from apps.jobs.queries.duplicates import SeenMessages
from apps.jobs.services import concurrency
from apps.jobs.services.admission import Room
from apps.jobs.sql import messages, rows
from apps.jobs.sql.intake import apps_named, queues_named, revoked_among
from apps.jobs.transitions import expiry
from apps.jobs.transitions.create import Draft, create
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.policies.queries import PolicyResolver
from apps.queues.services import ensure_project_queues
from controlplane.core.commands.functions import read_task_name
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import BadValue
from controlplane.core.parsing.values import storable
from controlplane.core.scheduling.fleet import PROJECT_LABELS
from controlplane.core.scheduling.needs import merge_requires
from controlplane.wire.projects import Delivery

NAMELESS = "celery.unreadable"  # stands for the task of a message that names none
_ABOUT_NAMELESS = "Messages from a Celery broker that name no task. They never run."

_LONGEST_ID = 255
_LONGEST_TEXT = 2000
_HIGHEST_PRIORITY = 10**9


@dataclass(frozen=True, slots=True, eq=False)
class Arrival:
    """A delivery that has been through `cleaned`, and where it comes from."""

    delivery: Delivery
    broker: str
    worker: str
    tag: str  # the broker's own, or else its place in the worker's request, which may be repeated


class Taken(NamedTuple):
    left: list[Arrival]  # a full or closed queue refuses these
    room: Room


def clean_id(celery_id: str) -> str:
    return _cut(celery_id, _LONGEST_ID)


def cleaned(delivery: Delivery) -> Delivery:
    """With only what the database can store. The task itself sees the envelope, which is never changed."""
    task, unreadable = delivery.task, delivery.unreadable
    try:
        read_task_name(task)
    except BadValue as error:
        task, unreadable = (
            NAMELESS,
            unreadable or (f"Its task name is unusable: {error}" if task else "It names no task."),
        )
    if any(moment is not None and math.isnan(moment) for moment in (delivery.eta, delivery.expires)):
        unreadable = unreadable or "Its eta or expiry is not a time."
    elif delivery.eta is not None and delivery.eta >= expiry.LATEST:
        unreadable = unreadable or "Its eta is after the year 8999."
    return replace(
        delivery,
        id=clean_id(delivery.id),
        task=task,
        queue=names.queue_for(delivery.queue),
        digest=_cut(delivery.digest, 32),
        tag=_cut(delivery.tag, 64),
        parent_id=clean_id(delivery.parent_id),
        root_id=clean_id(delivery.root_id),
        shadow=_cut(delivery.shadow, 200),
        args_repr=_cut(delivery.args_repr, _LONGEST_TEXT),
        kwargs_repr=_cut(delivery.kwargs_repr, _LONGEST_TEXT),
        priority=max(-_HIGHEST_PRIORITY, min(delivery.priority, _HIGHEST_PRIORITY)),
        unreadable=_cut(unreadable if delivery.envelope else unreadable or "It is empty.", _LONGEST_TEXT),
    )


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most and text.isascii() and "\0" not in text else storable(text[:most])


def take(arrivals: Sequence[Arrival], queues: Collection[str], now: datetime, resolver: PolicyResolver) -> Taken:
    """Make a job of each arrival that is new and fits. Call it in a transaction; `queues` are asked about too."""
    used = {arrival.delivery.queue for arrival in arrivals}
    stored = queues_named({level for queue in {*queues, *used} for level in names.lineage(queue)})
    room = Room(stored)
    if not arrivals:
        return Taken([], room)
    if missing := used - {queue.name for queue in stored}:
        ensure_project_queues(f"worker {arrivals[0].worker}", missing)
    apps, seen = _apps(arrivals), SeenMessages([arrival.delivery for arrival in arrivals])
    revoked = revoked_among({arrival.delivery.id for arrival in arrivals}, since=now - Revocation.KEPT_FOR)
    left, new, ends = [], [], {}
    for arrival in arrivals:
        delivery = arrival.delivery
        if seen.is_duplicate(arrival.broker, delivery, arrival.tag):
            continue
        if room.of(delivery.queue) == 0:
            left.append(arrival)
            continue
        if end := _early_end(delivery, apps[delivery.task], (arrival.broker, delivery.id) in revoked, now):
            ends[arrival] = end
        else:
            room.use(delivery.queue)
        seen.add(arrival.broker, delivery, arrival.tag, is_unfinished=not end)
        new.append(arrival)
    if new:
        _store({arrival: _draft(arrival, apps[arrival.delivery.task]) for arrival in new}, ends, now, resolver)
    return Taken(left, room)


def _apps(arrivals: Sequence[Arrival]) -> dict[str, App]:
    """By task. Nearly always its app exists, under the task's own name."""
    queues = {arrival.delivery.task: arrival.delivery.queue for arrival in reversed(arrivals)}
    stored = {app.name: app for app in apps_named(set(map(names.app_for, queues)))}
    found, others = {}, {}
    for task, queue in queues.items():
        if (app := stored.get(names.app_for(task))) and app.definition.parsed.celery_task == task:
            found[task] = app
        else:
            others[task] = task_spec("celery", task, queue, _ABOUT_NAMELESS if task == NAMELESS else "")
    return found | apps_for_tasks(f"worker {arrivals[0].worker}", others)


def _early_end(delivery: Delivery, app: App, is_revoked: bool, now: datetime) -> JobEnd | None:
    """How the job of a message that must not run ends."""
    if delivery.unreadable:
        return JobEnd(State.FAILED, UNREADABLE, f"Its message cannot be read. {delivery.unreadable}")
    if is_revoked:
        return expiry.ending(now, is_revoked=True)
    if (expires_at := expiry.moment(delivery.expires)) and expires_at <= now:
        return expiry.ending(expires_at, is_revoked=False)
    if app.archived:
        return JobEnd(State.FAILED, "archived", f"App {app.name} is archived, and takes no new jobs. A retry runs it.")
    return None


def _draft(arrival: Arrival, app: App) -> Draft:
    delivery = arrival.delivery
    job = rows.new(
        Job,
        app_id=app.name,
        definition=app.definition,
        owner=None,
        name=delivery.shadow,
        queue=delivery.queue,
        priority=delivery.priority,
        requires=merge_requires(app.definition.parsed.requires, {"labels": {PROJECT_LABELS["celery"]: arrival.broker}}),
        not_before=expiry.moment(delivery.eta),
        message_size=max(1, len(delivery.envelope)),  # never 0, which means that it has no message
        is_unsettled=True,
    )
    origin = f"Worker {arrival.worker} took it from queue {delivery.queue} of {arrival.broker}."
    if expires_at := expiry.moment(delivery.expires):
        origin += f" It may not start after {expires_at:%Y-%m-%d %H:%M:%S} UTC."
    job.concurrency, warning = concurrency.of_message(app.definition.parsed, delivery.envelope)
    return Draft(job, [], origin=origin, warning=warning)


def _store(drafts: dict[Arrival, Draft], ends: dict[Arrival, JobEnd], now: datetime, resolver: PolicyResolver) -> None:
    create(list(drafts.values()), now, resolver)
    messages.insert([_message(arrival, draft.job, ends.get(arrival)) for arrival, draft in drafts.items()])
    if by_job := {drafts[arrival].job.pk: end for arrival, end in ends.items()}:
        with unit_of_work(by_job, now, resolver) as changes:
            for job in changes.jobs.values():
                changes.end(job, *by_job[job.pk])


def _message(arrival: Arrival, job: Job, end: JobEnd | None) -> messages.NewMessage:
    each = arrival.delivery
    return messages.NewMessage(
        *(job.pk, each.id, each.parent_id, each.root_id, each.digest, arrival.tag, each.args_repr, each.kwargs_repr),
        envelope=each.envelope.encode(),
        is_revoked=bool(end and end.code == "revoked"),
        expires_at=None if end else expiry.moment(each.expires),
    )
